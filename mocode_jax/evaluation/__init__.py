"""Probes on frozen features, and their scores."""
