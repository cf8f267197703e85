"""Timings, each ratio measured side by side in one run. Run `python -m benchmarks`."""
