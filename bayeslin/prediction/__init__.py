"""From a fit and encoded rows to arrays, in blocks that keep memory bounded.

`numbers` and `classes` offer the same functions, for the two kinds of response.
"""
