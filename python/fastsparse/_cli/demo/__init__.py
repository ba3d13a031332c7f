"""What `python -m fastsparse demo` runs."""
