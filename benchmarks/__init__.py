"""Benchmarks: one module for each area, with `run(report)` and `SECTION`. See docs/development.md."""
