"""Minimises a smooth loss plus an L1 penalty under linear constraints. It knows no model."""
