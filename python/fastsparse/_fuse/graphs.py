"""Fusion under torch.compile: the nodes that follow a gather are made to call their rules.

The backend "fastsparse" runs that graph eagerly, and so keeps derivatives of every order. Before
Inductor, the rules run once, on fake tensors, and leave an operator for each program.
"""

from __future__ import annotations

import inspect
import operator
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn.functional import embedding, linear

from .._ops.message_program import DTYPES
from .._runtime.torch_private import CAN_FUSE, custom_pass_type, example_of, inductor_config
from . import report
from .calls import Caller, Variable
from .checks import INDEX_TYPES
from .pending import Pending
from .rules import ON_TENSORS, RULES

_SAME_NAMES = ("add", "sub", "mul", "pow", "neg", "lt", "le", "gt", "ge", "eq", "ne")
_OPERATORS = {
    **{getattr(operator, name): getattr(Tensor, name) for name in _SAME_NAMES},
    operator.truediv: Tensor.div,
    operator.matmul: Tensor.matmul,
    operator.iadd: Tensor.add_,
    operator.isub: Tensor.sub_,
    operator.imul: Tensor.mul_,
    operator.itruediv: Tensor.div_,
    operator.and_: Tensor.__and__,
    operator.or_: Tensor.__or__,
    operator.invert: Tensor.__invert__,
    operator.getitem: Tensor.__getitem__,
}
_LIBRARIES = f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[1]}/"


class _Held(Variable):
    def __init__(self, pending: Pending) -> None:
        self.pending = pending


def _function_of(node: fx.Node) -> Any:
    """What `__torch_function__` would be given."""
    target: Any = node.target
    if node.op == "call_method":
        return getattr(Tensor, target, None)
    if target is getattr:
        return getattr(getattr(Tensor, str(node.args[1]), None), "__get__", None)
    return _OPERATORS.get(target, target)


def _lines_of(node: fx.Node) -> list[str]:
    """Those of the program's own calls that led to it, the outermost first."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    return [f" at {file}:{line}" for file, line in frames if not file.startswith(_LIBRARIES)]


def _step(node: fx.Node, may_start: bool) -> Callable[..., Any]:
    """What a node calls in place of its target."""
    function, is_method = _function_of(node), node.op == "call_method"
    line = "".join(_lines_of(node)[-1:])
    target: Any = node.target
    caller = Caller(_Held, lambda: line)
    if inspect.isfunction(function) and "inplace" in inspect.signature(function).parameters:
        named = inspect.signature(function).bind(*node.args, **node.kwargs).arguments
        node.args, node.kwargs = (named.pop("input"),), named

    def step(*args: Any, **kwargs: Any) -> Any:
        if target is operator.getitem and isinstance(args[0], (tuple, list)):
            return args[0][args[1]]
        own = args[:1] if target is getattr else args
        is_done, result = caller.call(function, own, kwargs, may_start)
        if is_done:
            return result
        given, options = result
        if is_method:
            return getattr(given[0], target)(*given[1:], **options)
        return getattr(given[0], args[1]) if target is getattr else target(*given, **options)

    return step


def _resolved(value: Any) -> Any:
    return Caller(_Held, str).resolved(value, "it leaves the compiled graph")


def _may_be_tensor(node: fx.Node) -> bool:
    """Or several. The nodes that Inductor adds have no example."""
    value = node.meta.get("example_value")
    first = value[0] if isinstance(value, (tuple, list)) and value else value
    return first is None or isinstance(first, Tensor)


def _is_indexing(node: fx.Node) -> bool:
    is_indexed = sum(map(_may_be_tensor, node.all_input_nodes)) > 1
    return is_indexed and (function := _function_of(node)) in ON_TENSORS and function is not linear


def _sizes_of(value: Any, dtypes: Sequence[torch.dtype]) -> list[int]:
    """Those of the node's example, where data do not decide them."""
    example = value.meta.get("example_value") if isinstance(value, fx.Node) else None
    is_wanted = isinstance(example, Tensor) and example.dtype in dtypes
    return [example_of(size) or 0 for size in example.shape] if is_wanted else []  # type: ignore[union-attr]


def _starts(graph: fx.Graph) -> list[fx.Node]:
    """The gathers and scatters, and each Linear with as many rows as their longest index."""
    found = list(filter(_is_indexing, graph.nodes))
    inputs = (
        each for node in found if node.target is not embedding for each in node.all_input_nodes
    )
    num_edges = max((size for each in inputs for size in _sizes_of(each, INDEX_TYPES)), default=0)
    linears = (node for node in graph.nodes if node.target is linear and node.args and num_edges)
    return found + [node for node in linears if _sizes_of(node.args[0], DTYPES)[:1] == [num_edges]]


def rewrite(graph: fx.Graph) -> bool:
    """Returns whether it found a gather or a scatter."""
    starts = set(_starts(graph))
    held: set[fx.Node] = set()
    for node in list(graph.nodes):
        follows = not held.isdisjoint(node.all_input_nodes)
        if node.op in ("call_function", "call_method") and (follows or node in starts):
            if _function_of(node) in RULES and _may_be_tensor(node):
                held.add(node)
            node.op, node.target = "call_function", _step(node, node in starts)
        elif follows:
            with graph.inserting_before(node):
                for each in held.intersection(node.all_input_nodes):
                    resolved = graph.call_function(_resolved, (each,))
                    resolved.meta = {"example_value": each.meta.get("example_value")}
                    node.replace_input_with(each, resolved)
    return bool(held)


def backend(module: fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    """`torch.compile(model, backend="fastsparse")`."""
    starts = _starts(module.graph)
    name = "compiled code" + next((line for node in starts for line in _lines_of(node)), "")
    parts = [each for each in module.modules() if isinstance(each, fx.GraphModule) and CAN_FUSE]
    rewritten = [each for each in parts if rewrite(each.graph)]
    for each in rewritten:
        each.recompile()

    def run(*args: Any) -> Any:
        with report.LayerCall(name):
            return module.forward(*args)

    return run if rewritten else module.forward


class _InductorPass(custom_pass_type()):  # type: ignore[misc]
    def __call__(self, graph: fx.Graph) -> None:
        rewrite(graph)

    def uuid(self) -> list[bytes]:
        """Inductor's cache on disk must not outlast the rules."""
        return [file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py"))]


def install(enabled: bool = True) -> None:
    """Makes Inductor keep our kernels, unless the program has given it a pass of its own."""
    config = inductor_config()
    if isinstance(config.pre_grad_custom_pass, _InductorPass | None):
        config.pre_grad_custom_pass = _InductorPass() if enabled and CAN_FUSE else None
