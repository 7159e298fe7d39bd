"""The No-U-Turn sampler, its checks, and the marginal likelihood after it."""
