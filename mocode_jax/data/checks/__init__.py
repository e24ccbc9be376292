"""Noticing a recording that is unlike the training data for a technical reason, such as its units."""
