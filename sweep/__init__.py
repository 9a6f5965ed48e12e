"""Default posteriors on public tables, held against independent answers."""
