"""Sweeps. The package is not called `sweep`, which would hide the function `mocode_jax.sweep`."""
