"""Heterogeneous graphs, from dictionaries keyed by name to the lists that the samplers take."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._ops.sampling import require_cpu
from .._ops.walk import draw_seed

# Stands in for a number of nodes that the arguments do not tell.
UNBOUNDED = 1 << 58

Tensors = dict[str, Tensor]
TypedSample = tuple[Tensors, Tensors, Tensors, Tensors]


class TypedGraph:
    """`ends` has the source and target type of each relation, in the order of sampling."""

    def __init__(
        self,
        operator_name: str,
        node_types: Sequence[str],
        ends: Mapping[str, tuple[str, str]],
        colptr: Tensors,
        row: Tensors,
        seeds: Tensors,
    ) -> None:
        self._operator_name = operator_name
        self.node_types = list(node_types)
        self.relations = list(ends)
        require_cpu(operator_name, [*colptr.values(), *row.values(), *seeds.values()])
        for name in seeds:
            self.number_of(name)
        self._no_nodes = torch.empty(0, dtype=torch.int64, device="cpu")
        self._seeds = [seeds.get(name, self._no_nodes) for name in node_types]
        self._colptr = [self.look_up(colptr, "colptr", name) for name in ends]
        self._row = [self.look_up(row, "row", name) for name in ends]
        # A matrix is stored by target, so its rows are the targets and its columns the sources.
        self._ends = [self.number_of(name) for pair in ends.values() for name in reversed(pair)]

    def number_of(self, node_type: str) -> int:
        if node_type not in self.node_types:
            raise ValueError(
                f"fastsparse::{self._operator_name}: '{node_type}' is not among the node types "
                f"{self.node_types}"
            )
        return self.node_types.index(node_type)

    def look_up(self, values: Mapping[str, Any], argument: str, key: str) -> Any:
        if key not in values:
            raise ValueError(f"fastsparse::{self._operator_name}: {argument} has no '{key}'")
        return values[key]

    def arguments(self, num_nodes: Mapping[str, int]) -> tuple[Any, ...]:
        bounds = [num_nodes.get(name, UNBOUNDED) for name in self.node_types]
        return self._colptr, self._row, self._ends, bounds, self._seeds

    def draw_seed(self) -> Tensor:
        return draw_seed(self._no_nodes)

    def by_hop(self, counts: Mapping[str, list[int]], keys: list[str], num_hops: int) -> list[int]:
        """A key that `counts` lacks gets 0."""
        for key, of_key in counts.items():
            if len(of_key) < num_hops:
                raise ValueError(
                    f"fastsparse::{self._operator_name}: '{key}' has counts for {len(of_key)} "
                    f"hops, but there are {num_hops}"
                )
        hops = range(num_hops if counts else 0)
        return [counts[key][hop] if key in counts else 0 for hop in hops for key in keys]

    def named(self, sample: Sequence[Sequence[Tensor]]) -> TypedSample:
        """The nodes, and the source, target and number of each edge."""
        nodes, *edges = sample
        target, source, edge = (dict(zip(self.relations, part, strict=True)) for part in edges)
        return dict(zip(self.node_types, nodes, strict=True)), source, target, edge
