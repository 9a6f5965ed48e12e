"""A regression is a record of its family, predictors and priors. The other files read it."""
