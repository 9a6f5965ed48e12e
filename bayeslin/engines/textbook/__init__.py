"""Gradient descent and SGD, step by step as in a textbook."""
