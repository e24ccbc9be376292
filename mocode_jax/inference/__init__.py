"""Trained models, as `mocode_jax.load` returns them. They take recordings in their own units."""
