"""The design operator A, and the solvers of normal systems (AᵀWA + P)x = AᵀWy.

The prior's precision P decides which solver serves. `ridge` takes a diagonal one; `spectral` all
the multiples of the identity at once; and `cholesky` the sparse precision of a model's terms.
"""
