"""A folder for PYTHONPATH, which holds nothing but the module that Python imports at startup."""
