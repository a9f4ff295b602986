"""Segscope timed beside its yardsticks. Run `python -m benchmarks`."""
