"""Every MessagePassing layer of PyG that runs on a CPU, and those written by hand."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import BatchNorm1d, LeakyReLU, Linear, Module, ReLU, Sequential, SiLU
from torch_geometric import nn
from torch_geometric.nn.models.dimenet import InteractionPPBlock
from torch_geometric.nn.models.schnet import InteractionBlock

from .. import handwritten, plain_layers
from ..potentials import CUTOFF, GAUSSIANS
from .inputs import EDGE_DIM, METADATA, NODE_TYPES, QUERIES, RADIAL, RELATIONS, SPHERICAL

HEADS, NEIGHBOURS = 4, 16
# For layers that make a matrix for each edge: 0.5 GB of them.
FEW_EDGES = 30_000

# From the width.
Make = Callable[[int], Module]


class Layer(NamedTuple):
    make: Make
    inputs: str = "x edges"  # keys of INPUTS
    # From the layer and what it returned, the tensors to differentiate.
    output: Callable[[Any, Any], Tensor | tuple[Tensor, ...]] = lambda _, out: out
    max_edges: int | None = None


def square(layer_type: type[Module], *arguments: Any, **options: Any) -> Make:
    return lambda w: layer_type(w, w, *arguments, **options)


def attention(layer_type: type[Module], *arguments: Any, **options: Any) -> Make:
    return lambda w: layer_type(w, w // HEADS, *arguments, heads=HEADS, **options)


def mlp(inputs: int, width: int, outputs: int | None = None) -> Module:
    return Sequential(Linear(inputs, width), ReLU(), Linear(width, outputs or width))


def dgcnn(width: int) -> Module:
    def stage(inputs: int) -> list[Module]:
        return [Linear(inputs, width, bias=False), BatchNorm1d(width), LeakyReLU(0.2)]

    return nn.EdgeConv(Sequential(*stage(2 * width), *stage(width)))


def heterogeneous(layer_type: type[Module]) -> Layer:
    make = square(layer_type, METADATA, heads=HEADS)
    return Layer(make, "x_by_type edges_by_type", lambda _, out: out["node"])


def pna(width: int) -> Module:
    scalers = ["identity", "amplification", "attenuation"]
    return nn.PNAConv(width, width, ["mean", "min", "max", "std"], scalers, deg=torch.ones(32))


COMMON = {
    "GCNConv": Layer(square(nn.GCNConv)),
    "GCNConv-cached": Layer(square(nn.GCNConv, cached=True)),
    "SAGEConv": Layer(square(nn.SAGEConv)),
    "GINConv": Layer(lambda w: nn.GINConv(Linear(w, w))),
    "GraphConv": Layer(square(nn.GraphConv)),
    "LGConv": Layer(lambda _: nn.LGConv()),
    "APPNP": Layer(lambda _: nn.APPNP(K=2, alpha=0.1)),
    "SGConv": Layer(square(nn.SGConv)),
    "GCN2Conv": Layer(lambda w: nn.GCN2Conv(w, alpha=0.1), "x x_0 edges"),
    "RGCNConv": Layer(square(nn.RGCNConv, RELATIONS), "x edges edge_type"),
    "GATConv": Layer(attention(nn.GATConv)),
    "GATConv-dropout": Layer(attention(nn.GATConv, dropout=0.6)),
    "GATv2Conv": Layer(attention(nn.GATv2Conv)),
    "TransformerConv": Layer(attention(nn.TransformerConv)),
    "GINEConv": Layer(lambda w: nn.GINEConv(Linear(w, w)), "x edges edge_states"),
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
    "GatedGraphConv": Layer(lambda w: nn.GatedGraphConv(w, num_layers=2)),
    "HypergraphConv": Layer(square(nn.HypergraphConv)),
    "MFConv": Layer(square(nn.MFConv)),
    "MixHopConv": Layer(square(nn.MixHopConv)),
    # Longer paths would fill the matrix of a graph with hubs.
    "PANConv": Layer(square(nn.PANConv, filter_size=1), output=lambda _, out: out[0]),
    "SignedConv": Layer(
        lambda w: nn.SignedConv(w, w // 2, first_aggr=True), "x positive_edges negative_edges"
    ),
    "SimpleConv": Layer(lambda _: nn.SimpleConv()),
    "SSGConv": Layer(square(nn.SSGConv, alpha=0.1, K=2)),
    "TAGConv": Layer(square(nn.TAGConv)),
    "WLConvContinuous": Layer(lambda _: nn.WLConvContinuous()),
}
ELEMENTWISE = {
    "SAGEConv-max": Layer(square(nn.SAGEConv, aggr="max")),
    "AGNNConv": Layer(lambda _: nn.AGNNConv()),
    "FAConv": Layer(nn.FAConv, "x x_0 edges"),
    "FiLMConv": Layer(square(nn.FiLMConv)),
    "GENConv": Layer(square(nn.GENConv)),
    "GMMConv": Layer(square(nn.GMMConv, dim=2, kernel_size=3), "x edges pseudo"),
    "GravNetConv": Layer(lambda w: nn.GravNetConv(w, w, 4, w, NEIGHBOURS), "x clouds"),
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
MLPS = {
    "EdgeConv": Layer(lambda w: nn.EdgeConv(mlp(2 * w, w))),
    "PointNetConv": Layer(lambda w: nn.PointNetConv(mlp(w + 3, w)), "x pos edges"),
    "CGConv": Layer(lambda w: nn.CGConv(w, EDGE_DIM), "x edges edge_attr"),
    "PNAConv": Layer(pna),
    "FeaStConv": Layer(square(nn.FeaStConv, heads=2)),
    "SchNet": Layer(
        lambda w: InteractionBlock(w, GAUSSIANS, w, CUTOFF), "x edges distances gaussians"
    ),
    "EGNN": Layer(plain_layers.EGNNLayer, "x moved_pos edges"),
    "MeshGraphNet": Layer(plain_layers.MeshGraphNetLayer, "x edges edge_states"),
}
NETWORKS = {
    "EdgeConv-BatchNorm": Layer(dgcnn),
    # The graph's nodes stand for pairs of atoms, and its edges for triplets.
    "DimeNet++": Layer(
        lambda w: InteractionPPBlock(w, w // 2, 8, SPHERICAL, RADIAL, 1, 2, SiLU()),
        "x radial spherical sources targets",
    ),
    "DNAConv": Layer(lambda w: nn.DNAConv(w, HEADS), "x_by_layer edges"),
    "DynamicEdgeConv": Layer(lambda w: nn.DynamicEdgeConv(mlp(2 * w, w), NEIGHBOURS), "x clouds"),
    "FastRGCNConv": Layer(
        square(nn.FastRGCNConv, RELATIONS), "x edges edge_type", max_edges=FEW_EDGES
    ),
    "GeneralConv": Layer(square(nn.GeneralConv)),
    "HEATConv": Layer(
        attention(nn.HEATConv, NODE_TYPES, RELATIONS, 8, EDGE_DIM, 8),
        "x edges node_type edge_type edge_attr",
    ),
    "MeshCNNConv": Layer(square(nn.MeshCNNConv), "x mesh_edges"),
    "NNConv": Layer(
        lambda w: nn.NNConv(w, w, mlp(EDGE_DIM, w, w * w)),
        "x edges edge_attr",
        max_edges=FEW_EDGES,
    ),
    "PDNConv": Layer(square(nn.PDNConv, EDGE_DIM, hidden_channels=32), "x edges edge_attr"),
    "PointGNNConv": Layer(
        lambda w: nn.PointGNNConv(mlp(w, w, 3), mlp(w + 3, w), mlp(w, w)), "x pos edges"
    ),
    "PointTransformerConv": Layer(square(nn.PointTransformerConv), "x pos edges"),
    "PPFConv": Layer(lambda w: nn.PPFConv(mlp(w + 4, w)), "x pos normal edges"),
    "RGATConv": Layer(attention(nn.RGATConv, RELATIONS), "x edges edge_type", max_edges=FEW_EDGES),
    "SplineConv": Layer(
        square(nn.SplineConv, dim=2, kernel_size=5), "x edges pseudo", max_edges=FEW_EDGES
    ),
}
HANDWRITTEN = {
    "LightGCN": Layer(lambda _: handwritten.LightGCN()),
    "MoleculeGIN": Layer(handwritten.MoleculeGIN, "x edges bonds"),
    "MoleculeGCN": Layer(handwritten.MoleculeGCN, "x edges bonds"),
    "Gated": Layer(plain_layers.Gated),
    "Relational": Layer(
        lambda w: handwritten.Relational(w, RELATIONS, QUERIES), "x_by_query edges edge_type"
    ),
    "Attention": Layer(lambda w: handwritten.Attention(w, HEADS)),
}


class Group(NamedTuple):
    title: str
    layers: dict[str, Layer]


GROUPS = {
    "handwritten": Group("Written by hand", HANDWRITTEN),
    "common": Group("The most used layers", COMMON),
    "sums": Group("Other weighted sums", SUMS),
    "elementwise": Group("Other elementwise messages and softmaxes", ELEMENTWISE),
    "mlps": Group("Networks on the edges of point clouds, molecules and meshes", MLPS),
    "networks": Group("Other layers with a Linear or a network on the edges", NETWORKS),
}
LAYERS = {name: layer for group in GROUPS.values() for name, layer in group.layers.items()}
