"""The priors of coefficients and effects, as the fast engines evaluate them."""
