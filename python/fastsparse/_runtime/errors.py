"""Gives the errors of native operators the types that callers catch; see csrc/core/error.h."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

from .torchscript import scripted_as

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class IndexRangeError(IndexError, RuntimeError):
    """An index is out of range. It is a RuntimeError too, as that is what torch_scatter raises."""


_TYPE_OF_TAG = {
    "[index]": IndexRangeError,
    "[value]": ValueError,
    "[memory]": torch.OutOfMemoryError,
}


def raise_if_tagged(error: Exception) -> None:
    """Raises the exception that a native error's tag names. Any other error has no tag."""
    tag, _, message = str(error).partition(" ")
    if tag in _TYPE_OF_TAG:
        raise _TYPE_OF_TAG[tag](message) from None


def with_typed_errors(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """For a function that calls native operators."""

    @scripted_as(function)  # TorchScript has no `try`
    @functools.wraps(function)
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            raise_if_tagged(error)
            raise

    return call
