"""Benchmarks of fastsparse beside its peers. `python -m benchmarks --help` lists them."""
