"""The design operator, and the solvers of normal systems."""
