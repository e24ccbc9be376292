"""Linen modules, and the methods that train them."""
