"""GATConv, GATv2Conv and TransformerConv."""

import math
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import Linear
from torch_geometric.utils import add_self_loops, remove_self_loops

from .._messages import attention as steps
from .._messages.dropout import dropout_mask
from .._messages.edges import Edges
from .._ops.registration.derivatives import is_recorded
from .._ops.shapes import averaged
from ..tensor import SparseTensor
from . import matrices
from .copies import copy_if_recorded
from .fused_call import Adjacency, FusedCall, Pair, edge_features, first_of, require_shape
from .graph import is_linear_fill
from .guards import common_dtype, is_plain, require, require_kept_loops


class _Attention(FusedCall):
    def __init__(self, layer: Any, arguments: dict[str, Any]) -> None:
        super().__init__(layer, arguments)
        require(layer.node_dim == 0, "the nodes are not the first axis")
        self.returns_weights = arguments.get("return_attention_weights") is not None
        self.drops = layer.training and layer.dropout != 0

    def mask(self, edges: Edges, heads: int, dtype: torch.dtype) -> Tensor:
        """Drawn in the order of the edges, so that a seed gives the same one as in PyG."""
        shape, device = (edges.plan.nnz(), heads), edges.plan.col.device
        return edges.to_entries(dropout_mask(shape, self.layer.dropout, dtype, device))

    def dropped(self, edges: Edges, weights: Tensor, dtype: torch.dtype) -> Tensor:
        if not self.drops:
            return weights
        return steps.dropped(weights, self.layer.dropout, self.mask(edges, weights.size(1), dtype))

    def shown(
        self, edges: Edges, weights: Tensor, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor | None]:
        """The weights to go on with, and any to return, in which the result has a gradient."""
        if not self.returns_weights:
            return weights, None
        shown = edges.to_edges(weights).to(dtype, copy=edges.order is None)
        return edges.to_entries(shown).to(weights.dtype), shown

    def finished(self, edges: Edges, sums: Tensor) -> Tensor:
        return averaged(sums, edges.plan.rowcount(), 0) if self.is_mean else sums

    def in_one_pass(
        self,
        edges: Edges,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        additive: bool,
        factor: float,
        dtype: torch.dtype,
    ) -> Tensor:
        """`dtype` is that of PyG's weights."""
        layer = self.layer
        p, mask = (layer.dropout, self.mask(edges, v.size(1), dtype)) if self.drops else (0.0, None)
        out = steps.attend_in_one_pass(edges, q, k, v, additive, factor, p, mask)
        # The gradient reads the result, which is copied if `forward` returns it as it is.
        adds_to_it = layer.bias is not None if additive else layer.root_weight
        return out if adds_to_it or self.is_mean or not layer.concat else copy_if_recorded(out)

    def edge_projection(self) -> Tensor | None:
        """The matrix (H, C, edge_dim) of `lin_edge`, if applying it is all that a call does."""
        lin = self.layer.lin_edge
        if type(lin) is Linear and is_plain(lin) and lin.bias is None:
            if type(lin.weight) in (Tensor, torch.nn.Parameter):
                return copy_if_recorded(lin.weight).unflatten(0, (self.layer.heads, -1))
        return None

    def projected(self, edge_attr: Tensor) -> Tensor:
        return self.layer.lin_edge(edge_attr).view(-1, self.layer.heads, self.layer.out_channels)


class _WithLoops(_Attention):
    """Both GAT layers add loops, score in `edge_updater`, and sum in `propagate`.

    The helpers only note what was asked, and build the new list only if it is to be returned.
    """

    HELPERS = ("remove_self_loops", "add_self_loops", "torch_sparse")
    _fill_value: Any = None

    def remove_self_loops(self, edge_index: Tensor, edge_attr: Tensor | None) -> tuple[Any, Any]:
        return edge_index, edge_attr

    def add_self_loops(
        self, edge_index: Tensor, edge_attr: Tensor | None, fill_value: Any, num_nodes: int
    ) -> tuple[Any, Any]:
        self.graph(edge_index)
        self.num_loops, self._fill_value = int(num_nodes), fill_value
        if self.returns_weights:
            require_kept_loops(edge_index)
            edge_index, _ = add_self_loops(remove_self_loops(edge_index)[0], num_nodes=num_nodes)
        return edge_index, edge_attr

    @property
    def torch_sparse(self) -> SimpleNamespace:
        return SimpleNamespace(set_diag=self._set_diag)

    def _set_diag(self, adj_t: SparseTensor) -> SparseTensor:
        if self.returns_weights or edge_features(adj_t, None) is not None:
            return adj_t.set_diag()
        return matrices.with_loops(adj_t)

    def without_loops(self, edge_index: Any, edge_attr: Tensor) -> Tensor:
        """Comes before any arithmetic, since a zero gradient times a loop's NaN is NaN."""
        if self.num_loops is None:
            return edge_attr
        return self.graph(edge_index).remove_loop_features(edge_attr)

    def with_loops(self, edge_index: Any, per_edge: Tensor) -> Tensor:
        if self.num_loops is None:
            return per_edge
        return self.graph(edge_index).add_loop_features(per_edge, self.num_loops, self._fill_value)

    def weigh(self, edges: Edges, scores: Tensor, dtype: torch.dtype) -> Tensor | None:
        """Keeps the weights for `propagate`, and returns what `forward` needs of them."""
        weights = self.dropped(edges, steps.softmax(edges, scores), dtype)
        weights, shown = self.shown(edges, weights, dtype)
        self.sum_values = lambda _, v: steps.weigh_sources(edges, weights, v)
        self.dtype = dtype
        return shown

    def propagate(self, edge_index: Adjacency, x: Pair, alpha: Any, size: Any = None) -> Tensor:
        edges, values = self.edges(edge_index, self.options(edge_index, size, x)), first_of(x)
        dtype = torch.promote_types(self.dtype, common_dtype(edges.plan.col.device, values))
        return self.finished(edges, self.sum_values(self, values.to(dtype)))


class Gat(_WithLoops):
    def edge_updater(
        self, edge_index: Adjacency, alpha: Pair, edge_attr: Tensor | None, size: Any = None
    ) -> Tensor | None:
        options = self.options(edge_index, size, alpha)
        edges, slope = self.edges(edge_index, options), self.layer.negative_slope
        of_sources, of_targets = first_of(alpha), alpha[1]
        if of_targets is None:
            of_targets = of_sources.new_zeros(options.num_targets, of_sources.size(1))
        require_shape(of_targets, options.num_targets, of_sources.size(1))
        bias = self._bias(edge_index, edges, edge_features(edge_index, edge_attr))
        dtype = common_dtype(edges.plan.col.device, of_sources, of_targets, bias)
        wide = torch.promote_types(dtype, torch.float32)
        q, k = of_targets.to(wide), of_sources.to(wide)
        if bias is None and not self.returns_weights:
            # A closure over `self` would keep the operands until the next collection.
            self.sum_values = lambda call, v: call.in_one_pass(edges, q, k, v, True, slope, dtype)
            self.dtype = dtype
            return None
        bias = None if bias is None else bias.to(wide)
        return self.weigh(edges, steps.additive_scores(edges, q, k, bias, slope), dtype)

    def _bias(self, edge_index: Adjacency, edges: Edges, edge_attr: Tensor | None) -> Tensor | None:
        layer = self.layer
        if edge_attr is None or layer.lin_edge is None or edges.plan.nnz() == 0:
            return None
        given, matrix = _as_rows(edge_attr), self.edge_projection()
        edge_attr = self.without_loops(edge_index, given)
        if matrix is None:
            bias = (self.projected(self.with_loops(edge_index, edge_attr)) * layer.att_edge).sum(2)
        else:
            per_head = (matrix * layer.att_edge.view(layer.heads, -1, 1)).sum(1)
            fills_later = is_linear_fill(self._fill_value)  # it can follow the projection
            if not fills_later:
                edge_attr = self.with_loops(edge_index, edge_attr)
            # PyG keeps the caller's features only if it adds no loops and trains `lin_edge`.
            if edge_attr is given and (self.num_loops is not None or not matrix.requires_grad):
                edge_attr = given.clone() if is_recorded(per_head) else given
            bias = functional.linear(edge_attr, per_head)
            if fills_later:
                bias = self.with_loops(edge_index, bias)
        require_shape(bias, edges.plan.nnz(), layer.heads)
        return bias


class GatV2(_WithLoops):
    def edge_updater(
        self, edge_index: Adjacency, x: Pair, edge_attr: Tensor | None
    ) -> Tensor | None:
        layer, options = self.layer, self.options(edge_index, None, x)
        edges, of_sources, of_targets = (
            self.edges(edge_index, options),
            first_of(x),
            first_of(x[::-1]),
        )
        require_shape(of_targets, options.num_targets, *of_sources.shape[1:])
        of_edges = edge_features(edge_index, edge_attr)
        if of_edges is not None:
            require(layer.lin_edge is not None, "edge features without edge_dim")
            of_edges = self.without_loops(edge_index, _as_rows(of_edges))
            of_edges = self.projected(self.with_loops(edge_index, of_edges))
            require_shape(of_edges, edges.plan.nnz(), *of_sources.shape[1:])
        dtype = common_dtype(edges.plan.col.device, of_sources, of_targets, of_edges, layer.att)
        scores = steps.gatv2_scores(
            edges,
            of_targets.to(dtype),
            of_sources.to(dtype),
            None if of_edges is None else of_edges.to(dtype),
            layer.att.to(dtype),
            layer.negative_slope,
        )
        return self.weigh(edges, scores, _dtype_of_sum(dtype, scores))


class Transformer(_Attention):
    def propagate(
        self,
        edge_index: Adjacency,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        edge_attr: Tensor | None,
        size: Any = None,
    ) -> Tensor:
        layer = self.layer
        edges = self.edges(edge_index, self.options(edge_index, size, key, query))
        edge_attr, matrix = self._edge_terms(edges, edge_features(edge_index, edge_attr), query)
        unprojected = edge_attr if matrix is None else None
        dtype = common_dtype(edges.plan.col.device, query, key, value, unprojected)
        dtype, scale = _dtype_of_sum(dtype, query), 1 / math.sqrt(layer.out_channels)
        q, k, v = query.to(dtype), key.to(dtype), value.to(dtype)
        if edge_attr is None and not self.returns_weights:
            return self.finished(edges, self.in_one_pass(edges, q, k, v, False, scale, dtype))

        q = q * scale
        scores = steps.dot_scores(edges, q, k)
        if edge_attr is not None:
            # PyG keeps the caller's features only if it trains `lin_edge`.
            is_refillable = layer.lin_edge is None if matrix is None else not matrix.requires_grad
            copies = is_refillable and is_recorded(q, k, edge_attr)
            edge_attr = edge_attr.to(dtype, copy=copies).expand(-1, layer.heads, -1)
            if layer.lin_edge is not None:
                probe = q
                if matrix is not None:  # PyG never reads the query of a node without edges
                    probe = q.masked_fill((edges.plan.rowcount() == 0).view(-1, 1, 1), 0)
                    probe = torch.einsum("mhc,hce->mhe", probe, matrix.to(dtype))
                scores = scores + steps.dot_scores_of_edges(edges, probe.to(dtype), edge_attr)
        weights, layer._alpha = self.shown(edges, steps.softmax(edges, scores), dtype)
        weights = self.dropped(edges, weights, dtype)
        out = steps.weigh_sources(edges, weights, v)
        if edge_attr is not None:
            sums = steps.weigh_edges(edges, weights, edge_attr)
            if matrix is not None:
                sums = torch.einsum("mhe,hce->mhc", sums, matrix.to(dtype))
            out = (out + sums).contiguous()
        return self.finished(edges, out)

    def _edge_terms(
        self, edges: Edges, edge_attr: Tensor | None, query: Tensor
    ) -> tuple[Tensor | None, Tensor | None]:
        """Features (E, H, C), or (E, 1, edge_dim) and a projection that is left to the nodes."""
        num_edges, (num_targets, heads, width) = edges.plan.nnz(), query.shape
        if edge_attr is None:
            require(self.layer.lin_edge is None, "edge_dim without edge features")
            return None, None
        if self.layer.lin_edge is not None:
            matrix = self.edge_projection()
            if matrix is not None and edge_attr.shape == (num_edges, matrix.size(2)):
                edge_dim = matrix.size(2)
                # Each head would have a gradient of its own for the features that they share.
                rows = num_edges if edge_attr.requires_grad else min(num_targets, num_edges)
                if rows * edge_dim <= num_edges * width and edge_attr.dtype == matrix.dtype:
                    common_dtype(matrix.device, edge_attr)
                    return edge_attr.unsqueeze(1), matrix
            edge_attr = self.projected(edge_attr)
        require_shape(edge_attr, num_edges, heads, width)
        return edge_attr, None


def _as_rows(edge_attr: Tensor) -> Tensor:
    return edge_attr.unsqueeze(1) if edge_attr.dim() == 1 else edge_attr


def _dtype_of_sum(dtype: torch.dtype, beside: Tensor) -> torch.dtype:
    """CUDA's autocast sums PyG's scores in float32."""
    widens = beside.is_cuda and torch.is_autocast_enabled("cuda")
    return torch.promote_types(dtype, torch.float32) if widens else dtype
