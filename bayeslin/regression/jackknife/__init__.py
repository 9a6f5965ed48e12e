"""Intervals that rest on how the estimates move when a row, cluster or period is left out."""
