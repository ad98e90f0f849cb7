"""Ardehaly and Culotta's experiments, rerun on public data; docs/benchmarks/study.md has the results."""
