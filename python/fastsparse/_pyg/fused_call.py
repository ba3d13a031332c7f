"""Runs a layer's own `forward`, with our functions in place of those that walk the edges.

The layer and its class are not changed, so its dense maps, caches and lazy parameters stay PyG's,
and explainers, pickles and TorchScript see what they always saw.
"""

from collections.abc import Sequence
from types import FunctionType
from typing import Any, ClassVar

from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn.aggr import MeanAggregation

from .._messages.edges import Edges
from ..tensor import SparseTensor
from .graph import Graph, GraphOptions
from .guards import DeclinedError, require

Adjacency = Tensor | SparseTensor
Pair = Sequence[Tensor | None]


class _StandIn:
    """The `self` of `forward`: the layer, apart from two methods."""

    def __init__(self, layer: Any, call: Any) -> None:
        vars(self).update(_layer=layer, propagate=call.propagate, edge_updater=call.edge_updater)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._layer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._layer, name, value)


class FusedCall:
    """One call of one layer. Every `propagate` in it walks the same graph."""

    # The globals of `forward` for which the attributes of the same names stand in.
    HELPERS: ClassVar[tuple[str, ...]] = ()
    MASKS_EDGES: ClassVar[bool] = False  # whether PyG propagates along parts of `edge_index`
    edge_updater: Any = None

    def __init__(self, layer: Any, arguments: dict[str, Any]) -> None:
        self.layer = layer
        self.arguments = arguments
        self.is_mean = type(layer.aggr_module) is MeanAggregation
        self.num_loops: int | None = None  # once `forward` has asked for loops
        self._graph: Graph | None = None

    def run(self) -> Any:
        forward = type(self.layer).forward
        names = forward.__globals__ | {name: getattr(self, name) for name in self.HELPERS}
        rebound = FunctionType(forward.__code__, names, argdefs=forward.__defaults__)
        return rebound(_StandIn(self.layer, self), **self.arguments)

    def graph(self, edge_index: Tensor) -> Graph:
        if self._graph is None:
            is_wrapped = isinstance(edge_index, EdgeIndex)
            self._graph = Graph(edge_index.as_tensor() if is_wrapped else edge_index)  # type: ignore[attr-defined]
        return self._graph

    def options(
        self,
        edge_index: Adjacency,
        size: Any,
        sources: Tensor | Pair,
        targets: Tensor | None = None,
    ) -> GraphOptions:
        """Works out the sizes as PyG does from the operands that end in `_j` and `_i`."""
        layer = self.layer
        is_reversed = layer.flow == "target_to_source"
        j, i = (1, 0) if is_reversed else (0, 1)
        by_axis = {j: sources, i: targets} if isinstance(sources, Tensor) else enumerate(sources)
        is_wrapped = isinstance(edge_index, EdgeIndex)  # PyG then ignores `size`
        unsized = self._without_num_targets(edge_index, i) if is_wrapped else None
        try:
            sizes = layer._check_input(edge_index, size)
            if is_wrapped and self.num_loops is not None:
                sizes = [None if each is None else max(each, self.num_loops) for each in sizes]
            for axis, operand in dict(by_axis).items():
                if operand is not None:
                    layer._set_size(sizes, axis, operand)
        except (ValueError, IndexError):
            raise DeclinedError("the operands' sizes disagree") from None
        num_sources = first_of(sources).size(layer.node_dim)
        num_targets = sizes[j] if sizes[i] is None else sizes[i]
        if unsized is not None:
            require(not unsized.is_cuda, "PyG has yet to wait for the size of this EdgeIndex")
            extent = self.graph(unsized).plan.extents()[i]
            require(extent == num_targets, "the operands' sizes disagree")
            unsized.get_sparse_size(i)
        return GraphOptions(num_sources, int(num_targets), is_reversed, self.num_loops)

    def _without_num_targets(self, edge_index: Any, axis: int) -> Any:
        """The EdgeIndex, if PyG infers its number of targets only once the sizes are settled.

        One that is sorted by target infers and stores that number when asked for its pointers.
        """
        layer = self.layer
        multiplies = edge_index.is_sorted_by_col and layer.fuse and layer.SUPPORTS_FUSED_EDGE_INDEX
        require(not multiplies or axis == 1, "PyG ignores the flow on this EdgeIndex")
        is_copied = self.MASKS_EDGES or self.num_loops is not None
        if is_copied or edge_index.sort_order != ("row", "col")[axis]:
            return None
        if multiplies or self.edge_updater is not None:  # these ask first
            edge_index.get_sparse_size(axis)
        return edge_index if edge_index.sparse_size(axis) is None else None

    def edges(self, edge_index: Adjacency, options: GraphOptions) -> Edges:
        if isinstance(edge_index, SparseTensor):
            return Edges(edge_index.storage._matrix.plan, None)
        return self.graph(edge_index).edges(options)


def first_of(x: Tensor | Pair) -> Tensor:
    """What PyG gathers as `x_j`."""
    first = x[0] if isinstance(x, (tuple, list)) and len(x) == 2 else x
    if not isinstance(first, Tensor):
        raise DeclinedError("the sources have no features")
    return first


def edge_features(edge_index: Adjacency, edge_attr: Tensor | None) -> Tensor | None:
    """The values of an `adj_t` stand for missing features, unless they are single numbers."""
    if edge_attr is None and isinstance(edge_index, SparseTensor):
        value = edge_index.storage.value()
        return value if value is not None and value.dim() > 1 else None
    return edge_attr


def require_shape(tensor: Tensor, *shape: int) -> None:
    require(tensor.shape == shape, "operands that PyG broadcasts or refuses")
