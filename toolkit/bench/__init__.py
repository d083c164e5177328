"""Benchmarks, with baselines timed in the same run."""

from toolkit.bench.results import Report
from toolkit.bench.sections import DEFAULT_SECTIONS, SECTIONS, run_benchmarks

__all__ = ["DEFAULT_SECTIONS", "SECTIONS", "Report", "run_benchmarks"]
