"""Coefficients under any fixed prior, with or without bounds, sampled without a compile."""
