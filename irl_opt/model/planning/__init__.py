"""Evaluating a policy, and finding the best one for a known reward."""
