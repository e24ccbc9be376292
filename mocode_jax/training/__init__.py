"""One step, one loop, and the work directory that they fill."""
