"""Recordings: their preprocessing, their splits and folds, and how they become batches."""
