"""What each of torch's functions makes of a message.

A rule has the function's signature, and gets a Message in place of each deferred tensor. It returns
messages or tensors, or raises UnsupportedError before it has changed anything.
"""

from . import elementwise, features, gathers, norms, products, scatters, views
from .table import ALLOCATING, IN_PLACE, ON_TENSORS, RULES

__all__ = [
    "ALLOCATING",
    "IN_PLACE",
    "ON_TENSORS",
    "RULES",
    "elementwise",
    "features",
    "gathers",
    "norms",
    "products",
    "scatters",
    "views",
]
