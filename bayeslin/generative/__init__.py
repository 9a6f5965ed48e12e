"""Discriminants and naive Bayes: a distribution of the columns for each class."""
