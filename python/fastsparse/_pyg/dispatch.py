"""Leads PyG's gathers to the fuser, and a few of its layers to shortcuts.

A shortcut knows a layer's code. It stays only where it is 1.2x quicker than the fuser: on small
graphs for the weighted sums, and on any for the others.
"""

import contextlib
from functools import partial
from typing import Any

from torch import Tensor
from torch_geometric import nn

from .._fuse import report
from .._fuse.deferred import may_gather, try_rule, unwatched
from .._fuse.layer_call import SHORTCUTS, Shortcut
from .._fuse.sizes import TOO_SMALL, repays_sorting
from . import guards, helpers
from .attention import Gat, GatV2, Transformer
from .fused_call import FusedCall
from .relations import Relational
from .weighted_sums import WeightedSum

FUSED: dict[type[Any], type[FusedCall]] = {
    **dict.fromkeys([nn.GCNConv, nn.GCN2Conv, nn.APPNP, nn.LGConv, nn.SGConv], WeightedSum),
    nn.GraphConv: WeightedSum,
    nn.GATConv: Gat,
    nn.GATv2Conv: GatV2,
    nn.TransformerConv: Transformer,
    nn.RGCNConv: Relational,
}
_PYGS_GATHER = nn.MessagePassing._index_select_safe


def install(enabled: bool) -> None:
    nn.MessagePassing._index_select_safe = _gather if enabled else _PYGS_GATHER
    SHORTCUTS.clear()
    if enabled:
        for each in FUSED:  # the others also skip a normalisation, a softmax or masks
            SHORTCUTS[each.forward] = Shortcut(partial(_try_fused, each), each is not nn.GraphConv)


def _try_fused(layer_type: Any, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with contextlib.suppress(guards.DeclinedError), unwatched():
        arguments = _by_name(layer_type.forward, args, kwargs)
        guards.require_fusable_layer(layer, layer_type)
        guards.require_fusable_graph(arguments.get("edge_index"), arguments.values())
        guards.require_plain_arguments(arguments.values())
        out = FUSED[layer_type](layer, arguments).run()
        report.note_fused()
        return out
    return None


def _by_name(forward: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    names = forward.__code__.co_varnames[1 : forward.__code__.co_argcount]
    arguments = dict(zip(names, args, strict=False)) | kwargs
    is_complete = len(arguments) == len(args) + len(kwargs)
    guards.require(is_complete, "arguments that forward does not take")
    return arguments


def _gather(layer: Any, src: Tensor, index: Tensor) -> Tensor:
    if not may_gather():
        return _PYGS_GATHER(layer, src, index)
    if type(src) is type(index) is Tensor and src.dim() > 1:  # a small call feels the way to a rule
        num_nodes = src.size(layer.node_dim)
        width = src.numel() // max(num_nodes, 1)
        if not repays_sorting(index.numel(), num_nodes, width, src.is_cuda):
            report.note_declined(TOO_SMALL)
            return _PYGS_GATHER(layer, src, index)
    is_done, result = try_rule(Tensor.index_select, (src, layer.node_dim, helpers.plain(index)), {})
    return result if is_done else _PYGS_GATHER(layer, src, index)
