"""Every private torch name that the Python layer uses. Each has a test."""

import contextlib
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor
from torch.utils import _pytree

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The key at which torch.func transforms first see an operator.
FUNCTORCH_KEY = "FuncTorchDynamicLayerFrontMode"

in_func_transform = torch._C._are_functorch_transforms_active
_is_batched_gradient = torch._C._functorch.is_legacy_batchedtensor
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)

if TYPE_CHECKING:
    from typing import overload
else:
    overload = torch.jit._overload

__all__ = ["overload"]


def python_only(method: _Function) -> _Function:
    """Hides a method from TorchScript, whatever its signature."""
    return typing.cast(_Function, torch._jit_internal._drop(method))


def call_below_autograd(operator: Any, *args: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*args)


def arguments_of(operator: Any) -> dict[str, Any]:
    """The names of an operator's arguments, with their defaults."""
    return {argument.name: argument.default_value for argument in operator._schema.arguments}


def tensor_arguments_of(operator: Any) -> set[str]:
    """The names of those that are one tensor, optional or not."""
    kinds = ("Tensor", "Optional[Tensor]")
    return {argument.name for argument in operator._schema.arguments if str(argument.type) in kinds}


def native_operators() -> list[str]:
    """The names in `torch.ops.fastsparse` that have a CPU kernel of their own."""
    return [
        name.removeprefix("fastsparse::")
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("fastsparse::")
        and torch._C._dispatch_has_kernel_for_dispatch_key(name, "CPU")
    ]


def call_without_views(function: Callable[..., Any], *args: Any) -> Any:
    """XLA and lazy tensors have no views, and torch's emulation of them is off inside a kernel."""

    def wrapped(tensor: Tensor) -> Tensor:
        return torch._to_functional_tensor(tensor)

    def unwrapped(tensor: Tensor) -> Tensor:
        torch._sync(tensor)
        return torch._from_functional_tensor(tensor)

    # Composite operators fall apart into views at the autograd key, so that is let in as well.
    excluded, keys = torch._C._SetExcludeDispatchKeyGuard, torch._C.DispatchKey
    with (
        excluded(keys.Functionalize, False),
        excluded(keys.AutogradFunctionality, False),
        torch.no_grad(),
    ):
        result = function(*_pytree.tree_map_only(Tensor, wrapped, args))
        return _pytree.tree_map_only(Tensor, unwrapped, result)


def register_pytree_node(
    cls: type,
    saved_name: str,
    keys: Sequence[str],
    flatten: Callable[[Any], list[Any]],
    unflatten: Callable[[Iterable[Any]], Any],
) -> None:
    """Registers a class whose instances all have the same named leaves."""
    paths = [_pytree.GetAttrKey(key) for key in keys]
    _pytree.register_pytree_node(
        cls,
        lambda node: (flatten(node), None),
        lambda leaves, _: unflatten(leaves),
        serialized_type_name=saved_name,
        flatten_with_keys_fn=lambda node: (list(zip(paths, flatten(node), strict=True)), None),
    )


def version_of(tensor: Tensor) -> int:
    """Grows with each in-place edit that autograd can see."""
    return 0 if tensor.is_inference() else tensor._version


def in_forward_ad() -> bool:
    return torch.autograd.forward_ad._current_level >= 0


def is_plain_eager() -> bool:
    """Whether nothing compiles, traces, transforms or intercepts the operators that are called."""
    return not (
        torch.compiler.is_compiling()
        or in_func_transform()
        or in_forward_ad()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._is_torch_function_mode_enabled()
        or torch.jit.is_tracing()
    )


def is_plain(tensor: Tensor) -> bool:
    """Whether it wraps no other, as batched gradients do without owning up to `requires_grad`."""
    return type(tensor) in _PLAIN_TYPES and not _is_batched_gradient(tensor)


@contextlib.contextmanager
def outer_tangents_tracked() -> Iterator[bool]:
    """Lets a forward-mode rule be differentiated by an enclosing jvp; yields whether one exists.

    torch runs such rules with forward mode off, which would make jacfwd(jacfwd(f)) silently wrong.
    """
    is_nested = torch._functorch.eager_transforms.JVP_NESTING > 1
    with torch.autograd.forward_ad._set_fwd_grad_enabled(is_nested):
        yield is_nested
