"""Data that come in parts: Dask collections and batches of frames."""
