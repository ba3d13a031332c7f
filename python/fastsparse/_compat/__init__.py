"""What the modes and releases of torch ask of this package. Nothing here knows of matrices."""
