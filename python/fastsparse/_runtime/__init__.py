"""Loading, errors, argument checks, and what the modes and releases of torch ask of the package."""
