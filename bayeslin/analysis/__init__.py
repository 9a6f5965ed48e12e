"""Functions that read a `Fit`."""
