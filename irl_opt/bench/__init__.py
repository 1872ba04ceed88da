"""The benchmark suite and its baselines."""
