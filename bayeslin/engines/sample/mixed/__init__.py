"""The exact sampler for latent-normal models."""
