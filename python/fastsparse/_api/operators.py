"""Python's operators on a SparseTensor. TorchScript does not look into a base class."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._runtime.torch_private import break_graph, call_without_torch_function, compile_context
from .._sparse import arithmetic, elementwise, matmul

if TYPE_CHECKING:
    from ..tensor import SparseTensor

# Not by name, which Dynamo cannot read from a method on torch 2.13.
_ARITHMETIC = tuple(
    getattr(home, name)
    for stem in ("matmul", "add", "sub", "mul", "div", "truediv")
    for name in (stem, f"{stem}_", f"r{stem}", f"__{stem}__", f"__r{stem}__", f"__i{stem}__")
    for home in (Tensor, torch)
    if hasattr(home, name)
)
_CANNOT_COMPILE = (
    "torch.compile cannot tell on which side of an operator a SparseTensor stands. Write "
    "A.matmul(x) for A @ x, A.rmatmul(x) for x @ A, A.mul(x) for A * x and A.add(x) for A + x"
)


def _name_the_methods(
    cls: type,
    function: Callable[..., Any],
    types: Any,
    args: Sequence[Any] = (),
    kwargs: Any = None,
) -> Any:
    """Changes nothing but the reason that Dynamo gives for not compiling an operator.

    Dynamo passes `A @ x` and `x @ A` alike, so neither can be served here.
    """
    if is_dynamo_compiling() and function in _ARITHMETIC:
        break_graph(_CANNOT_COMPILE)
        raise TypeError(_CANNOT_COMPILE)
    return call_without_torch_function(function, args, kwargs or {})


class _WhileCompiling(classmethod):  # type: ignore[type-arg]
    """At other times a `__torch_function__` would make torch take a matrix for a tensor."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is not None and compile_context() is None:
            raise AttributeError("__torch_function__")
        return super().__get__(instance, owner)


class Operators:
    """With a tensor or a number, they work on the stored entries."""

    __array_ufunc__ = None  # makes NumPy's scalars defer to the reflected operators

    @overload
    def __matmul__(self, other: Tensor) -> Tensor: ...
    @overload
    def __matmul__(self, other: SparseTensor) -> SparseTensor: ...
    def __matmul__(self: Any, other: Tensor | SparseTensor) -> Tensor | SparseTensor:
        if isinstance(other, Operators):
            return self.spspmm(other)
        return matmul.spmm(self.storage._matrix, other, "sum")

    def __rmatmul__(self: Any, other: Tensor) -> Tensor:
        return self.rmatmul(other)

    def __add__(self: Any, other: Tensor | SparseTensor) -> SparseTensor:
        return self.add(other)

    __radd__ = __add__

    def __iadd__(self: Any, other: Tensor | SparseTensor) -> SparseTensor:
        return self.add_(other)

    def __neg__(self: Any) -> SparseTensor:
        return self._like(arithmetic.negate(self.storage._matrix))

    def __sub__(self: Any, other: Tensor | SparseTensor) -> SparseTensor:
        if isinstance(other, Operators):
            return self._of(elementwise.difference(self.storage._matrix, other.storage._matrix))
        return self._like(arithmetic.subtract(self.storage._matrix, other))

    def __mul__(self: Any, other: Tensor | SparseTensor | float) -> SparseTensor:
        if arithmetic.is_number(other):
            return self._like(arithmetic.scale(self.storage._matrix, other, in_place=False))
        return self.mul(other)

    __rmul__ = __mul__

    def __imul__(self: Any, other: Tensor | SparseTensor | float) -> SparseTensor:
        if arithmetic.is_number(other):
            self.storage._hold(arithmetic.scale(self.storage._matrix, other, in_place=True))
            return self
        return self.mul_(other)

    def __truediv__(self: Any, other: Tensor | float) -> SparseTensor:
        return self._like(arithmetic.divide(self.storage._matrix, other))

    __torch_function__ = _WhileCompiling(_name_the_methods)
