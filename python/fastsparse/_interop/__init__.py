"""Saved files, their migrations, pytrees, PyG's import, and devices without kernels of ours."""
