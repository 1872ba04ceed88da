"""Fitting a reward to noisy decisions, and judging the fit."""
