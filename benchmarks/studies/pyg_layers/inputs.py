"""The arguments that layers take, made for a graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ...harness.graphs import features
from ..handwritten import BOND_CATEGORIES

WIDTH, EDGE_DIM, RELATIONS, NODE_TYPES, QUERIES, CLOUD_SIZE = 64, 16, 4, 2, 2, 1024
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


# From the number of nodes and the edge list. A hidden layer's features need a gradient too.
INPUTS: dict[str, Callable[[int, Tensor], Any]] = {
    "x": lambda n, _: features(n, WIDTH).requires_grad_(),
    "x_0": lambda n, _: features(n, WIDTH),
    "x_by_query": lambda n, _: features(QUERIES, n, WIDTH).requires_grad_(),
    "x_by_layer": lambda n, _: features(n, 2, WIDTH).requires_grad_(),
    "x_by_type": lambda n, _: {"node": features(n, WIDTH).requires_grad_()},
    "node_type": lambda n, _: categories(n, NODE_TYPES),
    "pos": lambda n, _: features(n, 3, seed=6),
    "normal": lambda n, _: torch.nn.functional.normalize(features(n, 3, seed=7)),
    "clouds": lambda n, _: torch.arange(n) // CLOUD_SIZE,
    "mesh_edges": lambda n, _: mesh_edges(n),
    "edges": lambda _, edges: edges,
    "edges_by_type": lambda _, edges: dict(zip(METADATA[1], halves(edges), strict=True)),
    "positive_edges": lambda _, edges: halves(edges)[0],
    "negative_edges": lambda _, edges: halves(edges)[1],
    "non_edges": lambda n, edges: categories(edges.size(1) // 2 * 2, n).view(2, -1),
    "edge_type": lambda _, edges: torch.arange(edges.size(1)) % RELATIONS,
    "edge_attr": lambda _, edges: features(edges.size(1), EDGE_DIM, seed=4),
    "edge_states": lambda _, edges: features(edges.size(1), WIDTH, seed=4).requires_grad_(),
    "pseudo": lambda _, edges: features(edges.size(1), 2, seed=4) + 0.5,
    "bonds": lambda _, edges: bonds(edges.size(1)),
}
EDGE_LISTS = {"edges", "edges_by_type", "positive_edges", "negative_edges"}
