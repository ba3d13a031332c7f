"""Every MessagePassing layer of PyG that runs on a CPU, and those written by hand."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Linear, Module, ReLU, Sequential
from torch_geometric import nn

from .. import handwritten
from .inputs import EDGE_DIM, METADATA, NODE_TYPES, QUERIES, RELATIONS, WIDTH

HEADS, NEIGHBOURS = 4, 16
# For layers that make a matrix for each edge: 0.5 GB of them.
FEW_EDGES = 30_000


class Layer(NamedTuple):
    make: Callable[[], Module]
    inputs: str = "x edges"  # keys of INPUTS
    # From the layer and what it returned, the tensor to differentiate.
    output: Callable[[Any, Any], Tensor] = lambda _, out: out
    max_edges: int | None = None


def square(layer_type: type[Module], *arguments: Any, **options: Any) -> Callable[[], Module]:
    return partial(layer_type, WIDTH, WIDTH, *arguments, **options)


def attention(layer_type: type[Module], *arguments: Any, **options: Any) -> Callable[[], Module]:
    return partial(layer_type, WIDTH, WIDTH // HEADS, *arguments, heads=HEADS, **options)


def mlp(inputs: int = WIDTH, outputs: int = WIDTH) -> Module:
    return Sequential(Linear(inputs, WIDTH), ReLU(), Linear(WIDTH, outputs))


def heterogeneous(layer_type: type[Module]) -> Layer:
    make = square(layer_type, METADATA, heads=HEADS)
    return Layer(make, "x_by_type edges_by_type", lambda _, out: out["node"])


def pna() -> Module:
    scalers = ["identity", "amplification", "attenuation"]
    return nn.PNAConv(WIDTH, WIDTH, ["mean", "min", "max", "std"], scalers, deg=torch.ones(32))


COMMON = {
    "GCNConv": Layer(square(nn.GCNConv)),
    "GCNConv-cached": Layer(square(nn.GCNConv, cached=True)),
    "SAGEConv": Layer(square(nn.SAGEConv)),
    "GINConv": Layer(lambda: nn.GINConv(Linear(WIDTH, WIDTH))),
    "GraphConv": Layer(square(nn.GraphConv)),
    "LGConv": Layer(nn.LGConv),
    "APPNP": Layer(lambda: nn.APPNP(K=2, alpha=0.1)),
    "SGConv": Layer(square(nn.SGConv)),
    "GCN2Conv": Layer(lambda: nn.GCN2Conv(WIDTH, alpha=0.1), "x x_0 edges"),
    "RGCNConv": Layer(square(nn.RGCNConv, RELATIONS), "x edges edge_type"),
    "GATConv": Layer(attention(nn.GATConv)),
    "GATConv-dropout": Layer(attention(nn.GATConv, dropout=0.6)),
    "GATv2Conv": Layer(attention(nn.GATv2Conv)),
    "TransformerConv": Layer(attention(nn.TransformerConv)),
    "GINEConv": Layer(lambda: nn.GINEConv(Linear(WIDTH, WIDTH)), "x edges edge_states"),
    "GATConv-edges": Layer(attention(nn.GATConv, edge_dim=EDGE_DIM), "x edges edge_attr"),
    "GATv2Conv-edges": Layer(attention(nn.GATv2Conv, edge_dim=EDGE_DIM), "x edges edge_attr"),
    "TransformerConv-edges": Layer(
        attention(nn.TransformerConv, edge_dim=EDGE_DIM), "x edges edge_attr"
    ),
}
SUMS = {
    "GCNConv-subclass": Layer(square(handwritten.EmptySubclass)),
    "ARMAConv": Layer(square(nn.ARMAConv, num_stacks=2)),
    "ChebConv": Layer(square(nn.ChebConv, K=3)),
    "ClusterGCNConv": Layer(square(nn.ClusterGCNConv)),
    "EGConv": Layer(square(nn.EGConv)),
    "GatedGraphConv": Layer(lambda: nn.GatedGraphConv(WIDTH, num_layers=2)),
    "HypergraphConv": Layer(square(nn.HypergraphConv)),
    "MFConv": Layer(square(nn.MFConv)),
    "MixHopConv": Layer(square(nn.MixHopConv)),
    # Longer paths would fill the matrix of a graph with hubs.
    "PANConv": Layer(square(nn.PANConv, filter_size=1), output=lambda _, out: out[0]),
    "SignedConv": Layer(
        lambda: nn.SignedConv(WIDTH, WIDTH // 2, first_aggr=True), "x positive_edges negative_edges"
    ),
    "SimpleConv": Layer(nn.SimpleConv),
    "SSGConv": Layer(square(nn.SSGConv, alpha=0.1, K=2)),
    "TAGConv": Layer(square(nn.TAGConv)),
    "WLConvContinuous": Layer(nn.WLConvContinuous),
}
ELEMENTWISE = {
    "SAGEConv-max": Layer(square(nn.SAGEConv, aggr="max")),
    "AGNNConv": Layer(nn.AGNNConv),
    "FAConv": Layer(lambda: nn.FAConv(WIDTH), "x x_0 edges"),
    "FiLMConv": Layer(square(nn.FiLMConv)),
    "GENConv": Layer(square(nn.GENConv)),
    "GMMConv": Layer(square(nn.GMMConv, dim=2, kernel_size=3), "x edges pseudo"),
    "GravNetConv": Layer(square(nn.GravNetConv, 4, WIDTH, NEIGHBOURS), "x clouds"),
    "HANConv": heterogeneous(nn.HANConv),
    "HGTConv": heterogeneous(nn.HGTConv),
    "LEConv": Layer(square(nn.LEConv)),
    "ResGatedGraphConv": Layer(square(nn.ResGatedGraphConv)),
    "SuperGATConv": Layer(
        attention(nn.SuperGATConv),
        "x edges non_edges",
        lambda layer, out: out + layer.get_attention_loss(),
    ),
}
NETWORKS = {
    "CGConv": Layer(lambda: nn.CGConv(WIDTH, EDGE_DIM), "x edges edge_attr"),
    "DNAConv": Layer(lambda: nn.DNAConv(WIDTH, HEADS), "x_by_layer edges"),
    "DynamicEdgeConv": Layer(lambda: nn.DynamicEdgeConv(mlp(2 * WIDTH), NEIGHBOURS), "x clouds"),
    "EdgeConv": Layer(lambda: nn.EdgeConv(mlp(2 * WIDTH))),
    "FastRGCNConv": Layer(
        square(nn.FastRGCNConv, RELATIONS), "x edges edge_type", max_edges=FEW_EDGES
    ),
    "FeaStConv": Layer(square(nn.FeaStConv, heads=2)),
    "GeneralConv": Layer(square(nn.GeneralConv)),
    "HEATConv": Layer(
        attention(nn.HEATConv, NODE_TYPES, RELATIONS, 8, EDGE_DIM, 8),
        "x edges node_type edge_type edge_attr",
    ),
    "MeshCNNConv": Layer(square(nn.MeshCNNConv), "x mesh_edges"),
    "NNConv": Layer(
        lambda: nn.NNConv(WIDTH, WIDTH, mlp(EDGE_DIM, WIDTH * WIDTH)),
        "x edges edge_attr",
        max_edges=FEW_EDGES,
    ),
    "PDNConv": Layer(square(nn.PDNConv, EDGE_DIM, hidden_channels=32), "x edges edge_attr"),
    "PNAConv": Layer(pna),
    "PointGNNConv": Layer(
        lambda: nn.PointGNNConv(mlp(outputs=3), mlp(WIDTH + 3), mlp()), "x pos edges"
    ),
    "PointNetConv": Layer(lambda: nn.PointNetConv(mlp(WIDTH + 3)), "x pos edges"),
    "PointTransformerConv": Layer(square(nn.PointTransformerConv), "x pos edges"),
    "PPFConv": Layer(lambda: nn.PPFConv(mlp(WIDTH + 4)), "x pos normal edges"),
    "RGATConv": Layer(attention(nn.RGATConv, RELATIONS), "x edges edge_type", max_edges=FEW_EDGES),
    "SplineConv": Layer(
        square(nn.SplineConv, dim=2, kernel_size=5), "x edges pseudo", max_edges=FEW_EDGES
    ),
}
HANDWRITTEN = {
    "LightGCN": Layer(handwritten.LightGCN),
    "MoleculeGIN": Layer(lambda: handwritten.MoleculeGIN(WIDTH), "x edges bonds"),
    "MoleculeGCN": Layer(lambda: handwritten.MoleculeGCN(WIDTH), "x edges bonds"),
    "Gated": Layer(lambda: handwritten.Gated(WIDTH)),
    "Relational": Layer(
        lambda: handwritten.Relational(WIDTH, RELATIONS, QUERIES), "x_by_query edges edge_type"
    ),
    "Attention": Layer(lambda: handwritten.Attention(WIDTH, HEADS)),
}


class Group(NamedTuple):
    title: str
    layers: dict[str, Layer]


GROUPS = {
    "handwritten": Group("Written by hand", HANDWRITTEN),
    "common": Group("The most used layers", COMMON),
    "sums": Group("Other weighted sums", SUMS),
    "elementwise": Group("Other elementwise messages and softmaxes", ELEMENTWISE),
    "networks": Group("A Linear or a network on the edges", NETWORKS),
}
LAYERS = {name: layer for group in GROUPS.values() for name, layer in group.layers.items()}
