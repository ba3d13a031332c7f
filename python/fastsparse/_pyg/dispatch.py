"""Decides, on each call of a layer, between a fused call and PyG's own."""

from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric import nn

from .._plan.index_plan import forget_plans
from . import guards, helpers, report
from .attention import Gat, GatV2, Transformer
from .fused_call import FusedCall
from .relations import Relational
from .sums import RectifiedSum, UnweightedSum, WeightedSum

FUSED: dict[type[Any], type[FusedCall]] = {
    **dict.fromkeys([nn.SAGEConv, nn.GINConv], UnweightedSum),
    **dict.fromkeys([nn.GCNConv, nn.GCN2Conv, nn.GraphConv], WeightedSum),
    **dict.fromkeys([nn.APPNP, nn.LGConv, nn.SGConv], WeightedSum),
    nn.GINEConv: RectifiedSum,
    nn.GATConv: Gat,
    nn.GATv2Conv: GatV2,
    nn.TransformerConv: Transformer,
    nn.RGCNConv: Relational,
}
# The others also skip a normalisation or a softmax, and so gain at any size.
_ONLY_GATHER_AND_SUM = (nn.SAGEConv, nn.GINConv, nn.GINEConv, nn.GraphConv)
_PYGS_GATHER = nn.MessagePassing._index_select_safe


def install(enabled: bool) -> None:
    nn.MessagePassing._index_select_safe = _gather if enabled else _PYGS_GATHER
    for layer_type in FUSED:
        if enabled:
            # Dynamo limits the compilations of each code object, so each class gets its own.
            code = _call.__code__.replace(co_name=f"call_{layer_type.__name__}")
            layer_type.__call__ = FunctionType(code, globals())
        elif guards.home_of(vars(layer_type).get("__call__")) == __name__:
            del layer_type.__call__
    if not enabled:
        forget_plans()


def _call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_compiling():
        _record_compilation(type(layer).__name__)
    elif (out := _try_fused(layer, args, kwargs)) is not None:
        return out
    return Module.__call__(layer, *args, **kwargs)


@torch.compiler.assume_constant_result
def _record_compilation(name: str) -> None:
    report.record(name, "compiled (counted once for each compilation)")


@torch.compiler.disable
def _try_fused(layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if any(isinstance(each, torch.fx.Proxy) for each in (*args, *kwargs.values())):
        return None  # to_hetero is only reading the model
    out, outcome = None, report.FUSED
    try:
        guards.require(type(layer) in FUSED, "a subclass")
        arguments = _by_name(type(layer).forward, args, kwargs)
        if isinstance(layer, _ONLY_GATHER_AND_SUM):
            guards.require_enough_edges(arguments.get("x"), arguments.get("edge_index"))
        guards.require_fusable_layer(layer)
        guards.require_fusable_graph(arguments.get("edge_index"))
        guards.require_plain_arguments(arguments.values())
        out = FUSED[type(layer)](layer, arguments).run()
    except guards.DeclinedError as declined:
        outcome = str(declined)
    report.record(type(layer).__name__, outcome)
    return out


def _by_name(forward: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    names = forward.__code__.co_varnames[1 : forward.__code__.co_argcount]
    arguments = dict(zip(names, args, strict=False)) | kwargs
    is_complete = len(arguments) == len(args) + len(kwargs)
    guards.require(is_complete, "arguments that forward does not take")
    return arguments


def _gather(layer: Any, src: Tensor, index: Tensor) -> Tensor:
    if not isinstance(layer, tuple(FUSED)):
        report.record(type(layer).__name__, "no fused form (counted once for each gather)")
    out = helpers.gather(src, layer.node_dim, index)
    return _PYGS_GATHER(layer, src, index) if out is None else out
