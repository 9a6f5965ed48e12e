"""Users' columns, responses and weights, checked and read as numbers or labels."""
