"""The benchmark suite, its baselines, and the project's targets."""

from irl_opt.bench import report
from irl_opt.bench.families import built_in
from irl_opt.bench.suite import Benchmark, benchmark

__all__ = ["Benchmark", "benchmark", "built_in", "report"]
