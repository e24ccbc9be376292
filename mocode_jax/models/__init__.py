"""One module or folder for each model, with its config and its loss. `base.py` says what a model gives."""
