"""What the tables call each operation. One that is not listed goes by its name."""

from ...harness.results import Result

_TITLES = {
    "forward": "`A @ x`",
    "forward_backward": "`A @ x` with gradient",
    "narrow": "At most 8 features",
    "bfloat16": "In bfloat16",
    "float16": "In float16",
    "value_gradient": "Gradient of the values",
    "max": "Maximum",
    "max_forward_backward": "Maximum with gradient",
    "scatter_sum": "Sum",
    "scatter_max": "Maximum",
    "scatter_softmax": "Softmax",
    "pooling": "Sum into four groups",
    "sorted_sum": "Sum by a `SortedIndex`",
    "sum_backward": "Sum with gradient",
    "mean_backward": "Mean with gradient",
    "softmax_backward": "Softmax with gradient",
    "max_backward": "Maximum with gradient",
    "batched_index": "Index per batch",
    "batched_into_out": "Index per batch, into `out`",
    "batched_backward": "Index per batch, with gradient",
    "full_index": "Index per element",
    "full_backward": "Index per element, with gradient",
    "edge_sum": "`aggregate`, sum",
    "edge_max": "`aggregate`, maximum",
    "csr2csc": "`csr2csc()`",
    "transposition": "Transpose",
    "construction": "Construction",
    "tiny_calls": "Calls on 60 entries",
    "radius": "`radius_graph`",
    "knn_batches": "`knn` in batches",
    "radius_batches": "`radius` in batches",
    "fps_batches": "`fps` in batches",
    "molecule_graphs": "`radius_graph` of molecules",
    "periodic": "Periodic cells",
    "splines": "Spline convolution",
    "biased_walks": "Biased walks",
    "matching": "`graclus_cluster`",
    "grid_cells": "`grid_cluster`",
    "neighbor": "Neighbours",
    "induced": "Induced subgraphs",
    "hetero": "Typed neighbours",
    "temporal": "Temporal neighbours",
    "hgt": "HGT",
    "ego": "Ego networks",
    "saint": "GraphSAINT",
    "walk": "Random walks",
    "spspmm": "Sparse times sparse",
    "plain": "pyg-lib's sampler",
    "disjoint": "Disjoint",
    "weighted": "Weighted",
    "node_time": "By node time",
    "edge_time": "By edge time",
    "typed": "Typed",
}
# Inputs on which a naive method's cost grows out of bounds get a row of their own.
_HARD_INPUTS = {"plane": "on a plane in many dimensions", "sheared": "that are sheared"}


def operation_title(case: Result) -> str:
    hard = [text for word, text in _HARD_INPUTS.items() if word in case.subject.split()]
    return " ".join([_TITLES.get(case.name, f"`{case.name}`"), *hard])
