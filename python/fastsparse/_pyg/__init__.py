"""The opt-in that runs PyG's layers and helpers on our kernels."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def accelerate_pyg(enabled: bool = True) -> None:
    """Fuses the message passing of every layer, PyG's or your own; or undoes that.

    It affects this process, and existing models too, unless they were scripted already. It raises
    if PyG is using the original torch_sparse. `pyg_report()` tells which calls were fused.

    Numbers in a fused layer
    ------------------------

    - Minima and maxima keep the rule of the call. torch shares a gradient among ties and spreads
      NaN; torch_scatter gives it to the first and skips NaN.
    - One seed gives the same dropout masks as without fusion.
    - 16-bit messages are computed in float32, and rounded only where they are stored, reduced, cast
      or compared.
    - Under autocast, results have autocast's dtype. For a `Linear`, a CPU rounds the weights and
      multiplies in float32, and a cast to float32 keeps the extra digits. A GPU uses cuBLAS, with
      autocast's dtype and torch's setting for TF32.
    - After a `Linear`, a sum that holds an infinite message may be NaN where PyTorch's is infinite.
    - The features and weights of the self loops that a layer replaces reach no result or gradient,
      even if they are NaN.
    - With a bad index, a call on a CPU runs as written and raises torch's or PyG's own error. On a
      GPU and in Inductor's code, our kernel reports it.

    Edits around a fused layer
    --------------------------

    An operand may be edited after the line that reads it, also before the backward pass. For that,
    the operands that a gradient reads are copied. Edge features that a `Linear` takes directly are
    not: as in PyTorch, editing those makes the backward pass raise. On a CPU, edge features that
    need a gradient are shared until they are written, so do not resize their storage or write them
    through DLPack before the backward pass.

    The first call copies each index, and keeps with the copy its sort, added loops and GCN's
    weights. Every use compares the index with the copy, so any edit is noticed, also one through
    NumPy or `.data`. One storage keeps this for its last 12 views, and one view keeps 24 results.

    On a GPU, calls follow edits by torch's own operators, and an edit through `.data`, outside
    torch or by the replay of a CUDA graph raises. That holds for PyG's functions on self loops too.
    Each stream has a copy of its own. Inductor's code and a CUDA graph sort at each call, as does
    any call with an index that was made in inference mode.

    PyG's layers and functions
    --------------------------

    A few layers of PyG 2.6 to 2.8 have a *shortcut*, a quicker path that knows their code. It also
    serves subclasses that override no step. With hooks, explainers or another release, these layers
    are fused like the rest.

    - `GATConv`, `GATv2Conv` and `TransformerConv` make fewer passes over the edges, and store no
      projection of `edge_attr` where it can move to the nodes.
    - `RGCNConv` sorts once for all relations.
    - `GCNConv`, `GCN2Conv`, `SGConv`, `APPNP`, `LGConv` and `GraphConv` run less Python. On a
      sorted `EdgeIndex`, `GraphConv` would have no gather to fuse.

    These functions of PyG are replaced too, wherever they are called:

    - `gcn_norm`, `add_self_loops`, `remove_self_loops` and `add_remaining_self_loops` derive their
      edges and weights once for a graph, on a CPU from 8,192 edges on. Degrees are summed in
      float32 at least.
    - `utils.spmm` uses our product for every `SparseTensor`. On a CPU, a layer on `adj_t` needs
      this to be exported, or compiled with `fullgraph=True`.
    - `utils.softmax`, and the sums and means of `utils.scatter`, use our kernels for floating CPU
      tensors, as in pooling.
    - `index2ptr`, `knn_graph` and `fps` of PyG 2.8 refuse an unsorted batch.
    """
    # First, since under `python -m fastsparse run` this import calls this function.
    importlib.import_module("torch_geometric")
    from .._fuse import graphs, layers
    from .._plan.index_plan import forget_plans
    from . import dispatch, helpers, loops, matrices, points

    pairs = [pair if enabled else pair[::-1] for pair in helpers.replacements()]
    _rebind({id(old): new for old, new in pairs}, spared=[helpers, loops, matrices, points])
    for part in dispatch, layers, graphs:
        part.install(enabled)
    if not enabled:
        forget_plans()


def _rebind(by_id: dict[int, Callable[..., Any]], spared: list[ModuleType]) -> None:
    """Layers import the helpers by name, so each loaded module has a reference of its own."""
    for module in list(sys.modules.values()):
        # Lazy modules answer any attribute access, even `__dict__`, by importing themselves.
        if type(module) is ModuleType and module not in spared:
            names = vars(module)
            if not by_id.keys().isdisjoint(map(id, list(names.values()))):
                names.update({k: by_id[id(v)] for k, v in list(names.items()) if id(v) in by_id})
