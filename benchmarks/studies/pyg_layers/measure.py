"""Checks and times one layer on one graph."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_leaves

from ...harness import graphs
from ...harness.memory import with_peak_bytes
from ...harness.operation import OURS
from .. import pyg
from .inputs import EDGE_LISTS, INPUTS, Problem
from .layers import LAYERS, Layer
from .results import CEILING, COMPILED, EAGER, OURS_COMPILED, Case

# Dropout has to draw eager's masks for results to be compared.
_INDUCTOR_OPTIONS: dict[str, dict[str, Any]] = {
    COMPILED: {"fallback_random": True},
    # The disk cache would not notice a change in fastsparse. Unequal options also keep Dynamo from
    # giving one contender the other's code.
    OURS_COMPILED: {"fallback_random": True, "fx_graph_cache": False},
}


def shuffled_edges(graph: graphs.Graph, max_edges: int | None) -> tuple[int, Tensor]:
    """The number of nodes and the edges. Nodes are merged to keep the mean degree under a limit."""
    num_nodes, edge_index = max(graph.sizes), torch.stack([graph.col, graph.row])[:, graph.shuffle]
    if max_edges is None or graph.nnz <= max_edges:
        return num_nodes, edge_index
    num_nodes = max(num_nodes * max_edges // graph.nnz, 1)
    return num_nodes, edge_index[:, :max_edges] % num_nodes


def arguments_of(layer: Layer, problem: Problem) -> list[Any]:
    arguments = [INPUTS[name](problem) for name in layer.inputs.split()]
    for tensor in tree_leaves(arguments):  # one compilation serves every graph
        # Nodes and edges are on the first axis, but for an edge list and a batch of queries.
        torch._dynamo.maybe_mark_dynamic(tensor, int(tensor.dim() > 1 and len(tensor) == 2))
    return arguments


def training_step(layer: Layer, module: Module, arguments: list[Any], contender: str) -> pyg.Step:
    """Call this after switching to the contender."""
    module = copy.deepcopy(module)
    tensors = (*tree_leaves(arguments), *module.parameters())
    leaves = [each for each in tensors if each.requires_grad]
    call: Callable[..., Any] = module
    if contender in _INDUCTOR_OPTIONS:
        call = torch.compile(module, options=_INDUCTOR_OPTIONS[contender])

    def step() -> list[Tensor]:
        torch.default_generator.manual_seed(0)
        outs = tree_leaves(layer.output(module, call(*arguments)))
        seeds = [incoming(out.shape) for out in outs]
        gradients = torch.autograd.grad(outs, leaves, seeds, materialize_grads=True)
        return [*(out.detach() for out in outs), *gradients]

    return step


@functools.lru_cache(maxsize=2)
def incoming(shape: torch.Size) -> Tensor:
    """NumPy allocates it, so it counts in nobody's peak of memory."""
    return torch.from_numpy(np.random.default_rng(3).random(shape, dtype=np.float32) - 0.5)


def measure(name: str, graph: graphs.Graph, others: Sequence[str], rounds: int) -> Case:
    """Times eager PyG, fastsparse and `others`. One that raises or disagrees is left out."""
    layer = LAYERS[name]
    pyg.switch_to(EAGER)
    torch.manual_seed(0)
    module = layer.make(64)
    problem = Problem(*shuffled_edges(graph, layer.max_edges), 64)
    arguments = arguments_of(layer, problem)
    case = Case(name, graph.name)

    steps = {EAGER: training_step(layer, module, arguments, EAGER)}
    expected, case.peak_bytes[EAGER] = with_peak_bytes(steps[EAGER])

    def admit(contender: str) -> None:
        pyg.switch_to(contender)
        if contender == CEILING:
            inputs = arguments_of(layer, problem._replace(edges=problem.edges[:, :0]))
        else:
            inputs = arguments
        step = training_step(layer, module, inputs, contender)
        if contender == OURS:  # the first call, which also sorts and transposes the graph
            results, case.peak_bytes[OURS] = with_peak_bytes(step)
        else:
            results = step()
        if contender == CEILING or pyg.agree(results, expected):
            steps[contender] = step
        else:
            case.missing[contender] = "the results disagree"

    takes_edges = not EDGE_LISTS.isdisjoint(layer.inputs.split())
    for contender in (OURS, *others, *[CEILING] * takes_edges):
        try:
            admit(contender)
        except Exception as error:
            case.missing[contender] = f"{type(error).__name__}: {error}".splitlines()[0][:200]
    case.seconds = pyg.median_seconds(steps, 0.1, rounds)
    return case
