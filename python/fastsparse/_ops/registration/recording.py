"""What torch.jit.trace and the ONNX exporters record of an operator.

ONNX gets the operator's decomposition. A trace gets the operator itself, but would freeze its
sizes: the tracer follows a size into torch's own operators only, and into scripted functions.
"""

import functools
import hashlib
import linecache
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..._runtime.errors import raise_if_tagged
from ..._runtime.modes import is_recording
from ..._runtime.torch_private import schema_of
from ..._runtime.torchscript import scripted_as
from ..decompositions import DECOMPOSITIONS

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


@functools.cache
def _scripted(parameters: str, call: str) -> Callable[..., Any]:
    name = "call_" + hashlib.sha256(call.encode()).hexdigest()[:16]
    source, file = f"def {name}({parameters}):\n    return {call}\n", f"<{name}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file  # script reads it
    scope: dict[str, Any] = {"__name__": __name__, "torch": torch}
    exec(compile(source, file, "exec"), scope)
    return torch.jit.script(scope[name])


def _trace(operator: Any, name: str, args: Sequence[Any]) -> Any:
    """While tracing, a size that follows the input is a tensor."""
    takes_int = [str(argument.type) == "int" for argument in schema_of(operator).arguments]
    tensors = {f"x{position}": arg for position, arg in enumerate(args) if isinstance(arg, Tensor)}
    if not any(takes_int[position] and f"x{position}" in tensors for position in range(len(args))):
        return operator(*args)

    def source(position: int, arg: Any) -> str:
        if isinstance(arg, Tensor):
            return f"int(x{position})" if takes_int[position] else f"x{position}"
        return f"float('{arg}')" if isinstance(arg, float) else repr(arg)

    passed = ", ".join(source(position, arg) for position, arg in enumerate(args))
    call = _scripted(", ".join(tensors), f"torch.ops.fastsparse.{name}({passed})")
    return call(*tensors.values())


class _Recording(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        namespace, _, name = str(func).partition(".")
        if namespace == "fastsparse":
            if torch.onnx.is_in_onnx_export():
                # An exporter refuses any other operator by name.
                return DECOMPOSITIONS.get(name, func)(*args)
            if torch.jit.is_tracing():
                return _trace(func, name, args)
        return func(*args, **(kwargs or {}))


def call_for_record(wrapper: Callable[..., _Result], *args: Any, **kwargs: Any) -> _Result:
    with _Recording():
        return wrapper(*args, **kwargs)


def calls_operators(wrapper: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """For a function that calls native operators: types their errors, and has them recorded."""

    @scripted_as(wrapper)
    @functools.wraps(wrapper)
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        try:
            if is_recording():
                return call_for_record(wrapper, *args, **kwargs)
            return wrapper(*args, **kwargs)
        except Exception as error:
            raise_if_tagged(error)
            raise

    return call
