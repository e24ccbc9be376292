"""The report as one HTML file: its template, its scripts, and the data that they play."""
