"""The native libraries, and the checks that come before loading them."""

from .loader import build_info, cuda_problem, load, native_operators
from .version import VERSION

__all__ = ["VERSION", "build_info", "cuda_problem", "load", "native_operators"]
