"""From a formula and a table to columns of numbers."""
