"""The GPU benchmark; docs/cuda.md describes it."""
