"""A policy as good as the expert's, by matching feature expectations."""
