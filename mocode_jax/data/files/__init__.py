"""Readers of single files. Each gives `Table`s, and none unpickles anything."""
