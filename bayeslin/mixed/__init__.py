"""Models whose many coefficients are normal given a few scales, and their linear algebra."""
