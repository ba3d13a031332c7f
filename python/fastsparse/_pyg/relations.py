"""RGCNConv. PyG masks the whole edge list once for each relation; here one sort serves them all."""

from typing import Any

import torch
import torch_geometric
from torch import Tensor
from torch_geometric.backend import use_segment_matmul_heuristic

from .._fuse.checks import INDEX_TYPES
from .._messages.aggregate import sum_sources
from .._messages.edges import Edges, sort_edges
from .._ops.compare import same_indices
from .._ops.gather import scatter_sum, take
from .._ops.sort import group_index, index_sort
from .._plan.derived import Derived
from .._plan.index_plan import IndexPlan, extents_of, plan_of
from .._plan.plan import new_plan
from .._runtime.errors import IndexRangeError
from ..tensor import SparseTensor
from .fused_call import Adjacency, FusedCall, require_shape
from .graph import GraphOptions
from .guards import common_dtype, require


class _Groups:
    """Edges grouped by relation and target. `edges` has a row for each group.

    It waits twice for a GPU, where PyG waits for each relation.
    """

    def __init__(
        self,
        ends: tuple[Tensor, Tensor],
        types: IndexPlan,
        options: GraphOptions,
        num_relations: int,
        reads_table: bool,
    ) -> None:
        """With `reads_table`, each relation has features of its own for each source."""
        self.types = types
        (source, target), (num_sources, num_targets) = ends, options[:2]
        extents = extents_of([source, target, types.index])
        require(extents[2] <= num_relations, "an edge type is out of range")
        is_in_range = extents[0] <= num_sources and extents[1] <= num_targets
        if source.is_cuda and not is_in_range:  # PyG's code would stop the device
            raise IndexRangeError(
                f"edge_index names a node outside {num_sources} sources or {num_targets} targets"
            )
        require(is_in_range, "an index is out of range")
        relation, num_groups = types.index.long(), num_relations * num_targets
        if reads_table:
            source, num_sources = relation * num_sources + source, num_relations * num_sources
        most = scatter_sum(torch.ones_like(relation), 0, num_relations, relation, None, None).max()
        # Either every pair is a group, by target, or only those that occur, by relation.
        self.is_full = num_groups <= len(source) and not reads_table
        if self.is_full:
            group = (target * num_relations + relation).to(target.dtype)
            self.edges = Edges(sort_edges(source, group, num_sources, num_groups).plan, None)
            self.most_per_relation = int(most)
            return
        keys, order = index_sort(relation * num_targets + target, num_groups)
        is_first = keys.diff(prepend=keys[:1] - 1) != 0
        counts = scatter_sum(is_first.long(), 0, num_relations, take(relation, order), None, None)
        self.most_per_relation, *self.per_relation = torch.cat([most[None], counts]).tolist()
        sizes = sum(self.per_relation), num_sources
        starts = is_first.nonzero_static(size=sizes[0] + 1, fill_value=len(keys)).view(-1)
        col = take(source, order)
        self.edges = Edges(new_plan(None, starts.to(col.dtype), col, sizes), None)
        targets = take(keys, starts[:-1]) % max(num_targets, 1)
        self._by_target = num_targets, targets, *group_index(targets, num_targets)

    def sum_by_target(self, per_group: Tensor) -> Tensor:
        return scatter_sum(per_group, 0, *self._by_target)


class Relational(FusedCall):
    MASKS_EDGES = True

    def run(self) -> Tensor:
        return self._forward(**self.arguments)

    def _forward(self, x: Any, edge_index: Adjacency, edge_type: Tensor | None = None) -> Tensor:
        layer, weight = self.layer, self.layer.weight
        sources = x[0] if isinstance(x, tuple) else x
        is_featureless = sources is None
        if is_featureless:
            sources = torch.arange(layer.in_channels_l, device=weight.device)
        targets = x[1] if isinstance(x, tuple) else sources
        self._require_known_case(sources, targets, edge_index)
        has_features = sources.is_floating_point()
        groups = self._groups(edge_index, edge_type, sources, len(targets))

        if layer.num_blocks is None and torch_geometric.backend.use_segment_matmul is None:
            # PyG's forward stores this, and TorchScript cannot compile the layer without it.
            layer._use_segment_matmul_heuristic_output = use_segment_matmul_heuristic(
                layer.num_relations, groups.most_per_relation, *weight.shape[1:]
            )
        if layer.num_bases is not None:
            weight = (layer.comp @ weight.flatten(1)).unflatten(1, weight.shape[1:])
        if not has_features:
            sources = (weight if is_featureless else weight[:, sources]).flatten(0, 1)
        common_dtype(groups.edges.plan.col.device, sources)
        sums = sum_sources(groups.edges, sources, None, self.is_mean)
        dtype = torch.promote_types(torch.get_default_dtype(), sums.dtype)
        if groups.is_full:
            out = _through_all(sums.unflatten(0, (len(targets), -1)), weight).to(dtype)
        else:
            if has_features:
                sums = torch.cat(list(map(_through_one, sums.split(groups.per_relation), weight)))
            out = groups.sum_by_target(sums.to(dtype))

        if layer.root is not None:
            out = out + (targets @ layer.root if has_features else layer.root[targets])
        return out if layer.bias is None else out + layer.bias

    def _require_known_case(self, sources: Any, targets: Any, edge_index: Adjacency) -> None:
        layer, reason = self.layer, "operands that PyG broadcasts or refuses"
        require(isinstance(sources, Tensor) and isinstance(targets, Tensor), reason)
        if not targets.is_floating_point():
            are_ids = sources.dim() == 1 and sources.dtype in INDEX_TYPES
            require(are_ids and layer.num_blocks is None, reason)
            return
        require(sources.is_floating_point() and sources.dim() == 2, reason)
        # There PyG averages over all relations at once, which is another function.
        may_use_segments = (
            torch_geometric.typing.WITH_SEGMM
            and torch_geometric.backend.use_segment_matmul is not False
            and (layer.num_bases, layer.num_blocks) == (None, None)
            and isinstance(edge_index, Tensor)
        )
        require(not may_use_segments, "PyG may use pyg-lib's segment_matmul")

    def _groups(
        self, edge_index: Adjacency, edge_type: Any, sources: Tensor, num_targets: int
    ) -> _Groups:
        options = self.options(edge_index, (len(sources), num_targets), sources)
        require(options.num_targets == num_targets, "the operands' sizes disagree")
        plan: Derived
        if isinstance(edge_index, SparseTensor):
            plan, edge_type = (rows := edge_index.storage._plan), edge_index.storage.value()
            like, ends = rows.col, lambda: (rows.col, rows.row())
        else:
            graph = self.graph(edge_index)
            plan, like, ends = graph.plan, graph.plan.index, lambda: graph.ends(options)
        is_index = type(edge_type) is Tensor and edge_type.dtype in INDEX_TYPES
        require(is_index, "edge_type is not int32 or int64")
        require(edge_type.device == like.device, "the operands' devices disagree")
        require_shape(edge_type, like.size(-1))
        types, key = (
            plan_of(edge_type),
            (options, self.layer.num_relations, not sources.is_floating_point()),
        )
        groups = plan.derived(key, lambda: _Groups(ends(), types, *key))
        if groups.types is not types and not same_indices(groups.types.index, types.index):
            plan.forget(key)
            groups = plan.derived(key, lambda: _Groups(ends(), types, *key))
        return groups


def _through_all(sums: Tensor, weight: Tensor) -> Tensor:
    """Maps (M, R, in) to (M, out). `weight` is (R, in, out), or (R, B, in / B, out / B)."""
    if weight.dim() == 3:
        return sums.flatten(1) @ weight.flatten(0, 1)
    return torch.einsum("mrbi,rbio->mbo", sums.unflatten(2, weight.shape[1:3]), weight).flatten(1)


def _through_one(sums: Tensor, weight: Tensor) -> Tensor:
    return sums @ weight if weight.dim() == 2 else _through_all(sums[:, None], weight[None])
