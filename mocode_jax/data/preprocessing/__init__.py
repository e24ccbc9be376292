"""From rows as they were recorded to the evenly spaced, gapless frames that a model takes."""
