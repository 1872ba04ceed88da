"""The benchmark suite, its baselines, and the project's targets."""

from irl_opt.bench.families import built_in
from irl_opt.bench.suite import benchmark

__all__ = ["benchmark", "built_in"]
