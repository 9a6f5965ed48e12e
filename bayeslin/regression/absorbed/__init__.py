"""Regressions with absorbed effects, as in y ~ x | firm + year."""
