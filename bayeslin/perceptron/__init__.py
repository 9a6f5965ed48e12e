"""The perceptron: the classical rule, and a posterior over planes."""
