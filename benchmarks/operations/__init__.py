"""The operations that `python -m benchmarks operators` measures.

The interpreter of the replaced packages imports these too, so they reach fastsparse by `library`.
"""
