"""A graph's indices, and all that is derived from them."""
