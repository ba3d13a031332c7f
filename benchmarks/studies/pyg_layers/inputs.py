"""The arguments that layers take, made for a graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...harness.graphs import features
from ..handwritten import BOND_CATEGORIES
from ..potentials import CUTOFF, GAUSSIANS

EDGE_DIM, RELATIONS, NODE_TYPES, QUERIES, CLOUD_SIZE = 16, 4, 2, 2, 1024
RADIAL, SPHERICAL = 6, 7  # the sizes of DimeNet's bases
METADATA = (["node"], [("node", "to", "node"), ("node", "from", "node")])


def categories(count: int, size: int, seed: int = 5) -> Tensor:
    return torch.randint(size, (count,), generator=torch.Generator().manual_seed(seed))


def halves(edge_index: Tensor) -> list[Tensor]:
    return [half.contiguous() for half in edge_index.tensor_split(2, dim=1)]


def bonds(count: int) -> Tensor:
    return torch.stack([categories(count, size, seed=size) for size in BOND_CATEGORIES], dim=1)


def mesh_edges(num_nodes: int) -> Tensor:
    """Four neighbours for each node, in the order that MeshCNNConv asks for."""
    return torch.stack(
        [torch.arange(num_nodes).repeat_interleave(4), categories(4 * num_nodes, num_nodes)]
    )


class Problem(NamedTuple):
    num_nodes: int
    edges: Tensor
    width: int

    @property
    def num_edges(self) -> int:
        return self.edges.size(1)


# A hidden layer's features need a gradient too.
INPUTS: dict[str, Callable[[Problem], Any]] = {
    "x": lambda p: features(p.num_nodes, p.width).requires_grad_(),
    "x_0": lambda p: features(p.num_nodes, p.width),
    "x_by_query": lambda p: features(QUERIES, p.num_nodes, p.width).requires_grad_(),
    "x_by_layer": lambda p: features(p.num_nodes, 2, p.width).requires_grad_(),
    "x_by_type": lambda p: {"node": features(p.num_nodes, p.width).requires_grad_()},
    "node_type": lambda p: categories(p.num_nodes, NODE_TYPES),
    "pos": lambda p: features(p.num_nodes, 3, seed=6),
    "moved_pos": lambda p: features(p.num_nodes, 3, seed=6).requires_grad_(),
    "normal": lambda p: torch.nn.functional.normalize(features(p.num_nodes, 3, seed=7)),
    "clouds": lambda p: torch.arange(p.num_nodes) // CLOUD_SIZE,
    "mesh_edges": lambda p: mesh_edges(p.num_nodes),
    "edges": lambda p: p.edges,
    "sources": lambda p: p.edges[0],
    "targets": lambda p: p.edges[1],
    "edges_by_type": lambda p: dict(zip(METADATA[1], halves(p.edges), strict=True)),
    "positive_edges": lambda p: halves(p.edges)[0],
    "negative_edges": lambda p: halves(p.edges)[1],
    "non_edges": lambda p: categories(p.num_edges // 2 * 2, p.num_nodes).view(2, -1),
    "edge_type": lambda p: torch.arange(p.num_edges) % RELATIONS,
    "edge_attr": lambda p: features(p.num_edges, EDGE_DIM, seed=4),
    "edge_states": lambda p: features(p.num_edges, p.width, seed=4).requires_grad_(),
    "pseudo": lambda p: features(p.num_edges, 2, seed=4) + 0.5,
    "distances": lambda p: (features(p.num_edges, seed=8) + 0.5) * CUTOFF,
    "gaussians": lambda p: features(p.num_edges, GAUSSIANS, seed=4) + 0.5,
    "radial": lambda p: features(p.num_nodes, RADIAL, seed=4),
    "spherical": lambda p: features(p.num_edges, SPHERICAL * RADIAL, seed=4),
    "bonds": lambda p: bonds(p.num_edges),
}
EDGE_LISTS = {"edges", "sources", "edges_by_type", "positive_edges", "negative_edges"}
