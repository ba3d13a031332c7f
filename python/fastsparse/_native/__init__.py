"""The built libraries. `_runtime/loader.py` checks and loads them."""
