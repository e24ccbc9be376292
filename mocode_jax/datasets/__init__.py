"""One module or folder for each dataset. `base.py` says what a dataset gives."""
