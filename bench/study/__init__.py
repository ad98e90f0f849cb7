"""Ardehaly and Culotta's experiments, rerun on public data; docs/study.md has the results."""
