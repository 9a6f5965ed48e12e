"""The exact sampler for mixed models."""
