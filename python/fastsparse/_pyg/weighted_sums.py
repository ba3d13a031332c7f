"""GraphConv, and the layers that normalise as GCNConv does."""

from typing import Any

from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from .._messages.aggregate import sum_sources
from .._ops.registration.derivatives import is_recorded
from ..tensor import SparseTensor
from . import matrices
from .fused_call import Adjacency, FusedCall, Pair, first_of, require_shape
from .graph import GraphOptions
from .guards import common_dtype, require, require_kept_loops


class WeightedSum(FusedCall):
    HELPERS = ("gcn_norm",)
    _weights: Tensor | None = None  # what `gcn_norm` has kept from `forward`

    def gcn_norm(
        self,
        edge_index: Adjacency,
        edge_weight: Tensor | None,
        num_nodes: int,
        improved: bool = False,
        add_self_loops: bool = True,
        flow: str = "source_to_target",
        dtype: Any = None,
    ) -> Any:
        """Returns PyG's result only if `forward` does more than pass it on to `propagate`."""
        layer, rest = self.layer, (num_nodes, improved, add_self_loops, flow, dtype)
        if getattr(layer, "cached", False):
            return gcn_norm(edge_index, edge_weight, *rest)
        require(dtype.is_floating_point, "features that are not real floating numbers")
        if isinstance(edge_index, SparseTensor):
            return matrices.normalized(edge_index, improved, add_self_loops, dtype)
        graph = self.graph(edge_index)
        self.num_loops = num_nodes if add_self_loops else None
        if layer.training and getattr(layer, "dropout", 0) > 0:
            require_kept_loops(edge_index)
            return gcn_norm(edge_index, edge_weight, *rest)
        if edge_weight is not None:
            common_dtype(edge_index.device, edge_weight)
            require_shape(edge_weight, edge_index.size(1))
        options = GraphOptions(num_nodes, num_nodes, flow == "target_to_source", self.num_loops)
        self._weights = graph.gcn_weights(options, edge_weight, 2.0 if improved else 1.0, dtype)
        return edge_index, None

    def propagate(
        self, edge_index: Adjacency, x: Tensor | Pair, edge_weight: Tensor | None, size: Any = None
    ) -> Tensor:
        options, sources = self.options(edge_index, size, x), _node_features(self.layer, x)
        edges = self.edges(edge_index, options)
        device = edges.plan.col.device
        if isinstance(edge_index, SparseTensor):
            require(edge_weight is None, "edge_weight beside an adj_t")
            weights, dtype = edge_index.storage.value(), common_dtype(device, sources)
            if weights is not None:
                common_dtype(device, sources, weights)
                require_shape(weights, edges.plan.nnz())
        elif edge_weight is not None:
            dtype = common_dtype(device, sources, edge_weight)
            require(edge_weight.numel() == edges.plan.nnz(), "the operands' sizes disagree")
            edge_weight = edge_weight.reshape(-1).to(dtype)
            weights = self.graph(edge_index).sorted_weights(options, edge_weight)
        else:
            weights, dtype = self._weights, common_dtype(device, sources, self._weights)
            is_square = options.num_sources == options.num_targets
            require(weights is None or is_square, "the operands' sizes disagree")
        weights = None if weights is None else weights.to(dtype)
        # The weights' gradient reads the sources, which the caller may edit until then.
        sources = sources.to(dtype, copy=is_recorded(weights))
        return sum_sources(edges, sources, weights, self.is_mean)


def _node_features(layer: Any, x: Tensor | Pair) -> Tensor:
    sources = first_of(x)
    is_matrix = sources.dim() >= 2 and layer.node_dim in (-2, sources.dim() - 2)
    require(is_matrix, "the nodes are not the last axis but one")
    return sources
