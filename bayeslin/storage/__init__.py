"""Saved fits. docs/file-format.md describes the format, which every later release must read."""
