"""Saved files, their migrations, pytrees, and devices without kernels of ours."""
