"""Putting a declaration to solvers until an answer passes its checks."""
