"""The logit chooser and its likelihood, in any model and on networks."""
