"""Observed episodes: holding, counting and simulating them, and estimating a model from them."""
