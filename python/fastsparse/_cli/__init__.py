"""The commands of `python -m fastsparse`."""
