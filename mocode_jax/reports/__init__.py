"""What a model has learned, as figures and a page. The package is not called `report`, which is a function."""
