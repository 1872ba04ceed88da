"""Worlds that can only be sampled. Everything works on batches, one state to a row."""
