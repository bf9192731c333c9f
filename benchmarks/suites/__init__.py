"""The benchmarks that `python -m benchmarks` runs. Each has `SCENARIOS` and `run(runner)`."""
