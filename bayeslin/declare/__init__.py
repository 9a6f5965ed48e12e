"""Each model in PyMC. That declaration is its definition."""
