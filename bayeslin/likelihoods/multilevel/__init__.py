"""Regressions with group-level effects, such as (1 + x | g)."""
