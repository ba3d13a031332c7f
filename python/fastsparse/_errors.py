"""Gives errors the types that callers catch, where the stable ABI cannot carry them."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class IndexRangeError(IndexError, RuntimeError):
    """An index is out of range. It is a RuntimeError too, as that is what torch_scatter raises."""


def with_typed_errors(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    @functools.wraps(function)
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        try:
            return function(*args, **kwargs)
        except IndexError as error:
            raise IndexRangeError(str(error)) from None
        except RuntimeError as error:
            # A native operator starts only these two kinds of message with its qualified name.
            if not str(error).startswith("fastsparse::"):
                raise
            if ": out of memory on " in str(error):
                raise torch.OutOfMemoryError(str(error)) from None
            raise ValueError(str(error)) from None

    # TorchScript has no `try`, and compiles the bare function instead.
    call.__prepare_scriptable__ = lambda: function  # type: ignore[attr-defined]
    return call
