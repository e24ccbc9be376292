"""The settings of a run, and the presets that ship with the package."""
