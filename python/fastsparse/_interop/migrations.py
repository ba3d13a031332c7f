"""Operators that the package no longer calls, but that saved programs name."""

from torch import Tensor

from .._ops.registration.library import fake, python_operator
from .._ops.transposes import new_token


@fake("_new_cache")
@python_operator("_new_cache(Tensor rows, Tensor col) -> Tensor")
def _new_cache(rows: Tensor, col: Tensor) -> Tensor:
    return new_token(col)
