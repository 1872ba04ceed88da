"""The papers' experiments, which `irl-opt reproduce` runs."""
