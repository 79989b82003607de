"""Measurements against peers. Run each as `python -m benchmarks.NAME`; see docs/performance.md."""
