"""The conditions under which a shortcut does exactly what PyG would."""

from collections.abc import Iterable
from typing import Any

import torch
import torch_geometric
from torch import Tensor
from torch.nn import Module, Parameter
from torch_geometric import EdgeIndex
from torch_geometric.nn.aggr import MeanAggregation, SumAggregation

from .._fuse.checks import INDEX_TYPES
from .._fuse.layer_arguments import is_small
from .._fuse.sizes import TOO_SMALL
from .._ops.message_program import DTYPES
from .._plan.index_plan import can_watch
from .._runtime.loader import cuda_problem
from .._runtime.modes import is_eager
from .._runtime.torch_private import has_hooks, has_hooks_for_every_module
from ..tensor import SparseTensor
from .edge_lists import plan_of_edges

TESTED_RELEASES = ("2.6.", "2.7.", "2.8.")

_STEPS = ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
_HOOKS = [f"_{step}_forward{when}_hooks" for step in _STEPS for when in ("", "_pre")]
_METHODS = (*_STEPS, "forward", "update", "edge_updater", "_index_select")
_HELPERS = ("gcn_norm", "remove_self_loops", "add_self_loops", "softmax", "masked_edge_index")


class DeclinedError(Exception):
    """Leaves a call to PyG's own code, which the fuser then sees. Holds the reason."""


def require(condition: bool, reason: str) -> None:
    if not condition:
        raise DeclinedError(reason)


def home_of(function: Any) -> str:
    """The module whose code it is. `functools.wraps` would copy `__module__`."""
    return getattr(function, "__globals__", {}).get("__name__", "")


def is_plain(module: Module) -> bool:
    """Whether calling it only runs a `forward` that PyG has written."""
    return not has_hooks(module) and home_of(module.forward).startswith("torch_geometric.")


def require_fusable_layer(layer: Any, pyg_type: type) -> None:
    require(torch_geometric.__version__.startswith(TESTED_RELEASES), "an untested release of PyG")
    require(is_eager(), "traced or transformed")
    require(not layer.explain, "being explained")
    require(layer.decomposed_layers == 1, "decomposed_layers is set")
    aggregation = layer.aggr_module
    require(type(aggregation) in (SumAggregation, MeanAggregation), "neither a sum nor a mean")
    # PyG's products with a matrix read `aggr` instead, which a user may have assigned.
    names = ("mean",) if type(aggregation) is MeanAggregation else ("add", "sum")
    require(not layer.fuse or layer.aggr in names, "aggr and aggr_module disagree")
    is_hooked = has_hooks(layer) or any(map(vars(layer).get, _HOOKS))
    require(not (is_hooked or has_hooks_for_every_module()) and is_plain(aggregation), "hooks")
    _require_pygs_code(layer, pyg_type)


def _require_pygs_code(layer: Any, pyg_type: type) -> None:
    """A subclass passes if it overrides none of the steps. PyG generates two for each class."""
    generated = f"{type(layer).__module__}_{type(layer).__name__}_"
    homes = pyg_type.__module__, generated, "torch_geometric.nn.conv.message_passing"
    for name in _METHODS:
        require(home_of(getattr(layer, name)).startswith(homes), "a method has been replaced")
    # PyG's generic propagate reads pairs and the values of adj_t differently.
    require(home_of(layer.propagate).endswith("_propagate"), "PyG has not generated its propagate")
    names = layer.forward.__globals__
    for name in names.keys() & _HELPERS:
        is_known = home_of(names[name]).startswith(("torch_geometric.", "fastsparse."))
        require(is_known, "a helper has been replaced")


def require_fusable_graph(edge_index: Any, arguments: Iterable[Any]) -> None:
    if type(edge_index) is SparseTensor:
        index = edge_index.storage._unchecked.col
    else:
        require(type(edge_index) in (Tensor, Parameter, EdgeIndex), "an unknown type of graph")
        index = edge_index.as_tensor() if type(edge_index) is EdgeIndex else edge_index
        require(index.layout == torch.strided, "the graph is a torch sparse tensor")
        is_list = index.dtype in INDEX_TYPES and index.dim() == 2 and len(index) == 2
        require(is_list, "edge_index is not int32 or int64 of shape (2, E)")
        # Each call sorts an index that cannot be watched.
        require(index.is_cpu or can_watch(index) or not is_small((*arguments, index)), TOO_SMALL)
    require(index.is_cpu or (index.is_cuda and not cuda_problem()), "no kernels for the device")


def require_kept_loops(edge_index: Tensor) -> None:
    """Before a call of PyG's functions on loops. A GPU must not be asked for them a second time."""
    is_kept = not edge_index.is_cuda or plan_of_edges(edge_index, None) is not None
    require(is_kept, "the loops of this graph are not kept")


def require_plain_arguments(arguments: Iterable[Any]) -> None:
    """Before the layer's own modules run, since a call that is declined later runs them again."""
    for each in arguments:
        if isinstance(each, (tuple, list)):
            require_plain_arguments(each)
        elif isinstance(each, Tensor):
            require(type(each) in (Tensor, Parameter, EdgeIndex), "a subclass of Tensor")
            require(not each.is_complex(), "features that are not real floating numbers")


def common_dtype(device: torch.device, *operands: Tensor | None) -> torch.dtype:
    """The dtype of PyG's messages. Declines operands that the kernels do not take."""
    dtype = torch.bool
    for operand in operands:
        if operand is not None:
            is_dense = type(operand) in (Tensor, Parameter) and operand.layout == torch.strided
            require(is_dense and not operand.is_nested, "an operand is not a dense Tensor")
            require(operand.device == device, "the operands' devices disagree")
            dtype = torch.promote_types(dtype, operand.dtype)
    require(dtype in DTYPES, "features that are not real floating numbers")
    return dtype
