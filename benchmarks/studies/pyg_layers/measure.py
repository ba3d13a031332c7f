"""Checks and times one layer on one graph."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_leaves, tree_map

from ...harness import graphs
from ...harness.operation import OURS
from ...harness.results import Result
from ...peers import onednn
from .. import steps
from ..steps import EAGER, ONEDNN, OURS_COMPILED, Step
from .inputs import EDGE_LISTS, INPUTS, Problem
from .layers import LAYERS, Layer

CEILING = f"{OURS} without edges"


class EdgeList(NamedTuple):
    name: str
    num_nodes: int
    edges: Tensor

    @classmethod
    def shuffled(cls, graph: graphs.Graph) -> "EdgeList":
        edges = torch.stack([graph.col, graph.row])[:, graph.shuffle]
        return cls(graph.name, max(graph.sizes), edges)

    def cut_to(self, max_edges: int | None) -> "EdgeList":
        """Nodes are merged to keep the mean degree."""
        if max_edges is None or self.edges.size(1) <= max_edges:
            return self
        num_nodes = max(self.num_nodes * max_edges // self.edges.size(1), 1)
        return EdgeList(
            f"{self.name}:{max_edges}", num_nodes, self.edges[:, :max_edges] % num_nodes
        )


def arguments_of(layer: Layer, problem: Problem, device: torch.device) -> list[Any]:
    arguments = tree_map(
        lambda tensor: tensor.detach().to(device).requires_grad_(tensor.requires_grad),
        [INPUTS[name](problem) for name in layer.inputs.split()],
    )
    for tensor in tree_leaves(arguments):  # one compilation serves every graph
        # Nodes and edges are on the first axis, but for an edge list and a batch of queries.
        torch._dynamo.maybe_mark_dynamic(tensor, int(tensor.dim() > 1 and len(tensor) == 2))
    return arguments


def training_step(layer: Layer, module: Module, arguments: list[Any], contender: str) -> Step:
    """Call this after switching to the contender."""
    module = copy.deepcopy(module)
    tensors = (*tree_leaves(arguments), *module.parameters())
    leaves = [each for each in tensors if each.requires_grad]
    call = steps.as_run_by(contender, module)
    # torch.manual_seed takes as long as a small layer.
    seed = torch.cuda.manual_seed if leaves[0].is_cuda else torch.default_generator.manual_seed

    def step() -> list[Tensor]:
        seed(0)
        outs = tree_leaves(layer.output(module, call(*arguments)))
        vectors = [incoming(out.shape, out.device) for out in outs]
        gradients = torch.autograd.grad(outs, leaves, vectors, materialize_grads=True)
        return [*(out.detach() for out in outs), *gradients]

    return onednn.products()(step) if contender == ONEDNN else step


@functools.lru_cache(maxsize=2)
def incoming(shape: torch.Size, device: torch.device) -> Tensor:
    """NumPy allocates it, so it counts in nobody's peak of memory."""
    values = np.random.default_rng(3).random(shape, dtype=np.float32) - 0.5
    return torch.from_numpy(values).to(device)


def measure(
    name: str, graph: EdgeList, width: int, others: Sequence[str], setting: graphs.Setting
) -> Result:
    """Times eager PyTorch, fastsparse and `others`."""
    layer, device = LAYERS[name], setting.device
    steps.switch_to(EAGER)
    torch.manual_seed(0)
    module = layer.make(width).to(device)
    _, num_nodes, edges = graph.cut_to(layer.max_edges)
    problem = Problem(num_nodes, edges, width)
    arguments = arguments_of(layer, problem, device)

    def step_for(contender: str) -> Step:
        inputs = arguments
        if contender == CEILING:
            inputs = arguments_of(layer, problem._replace(edges=edges[:, :0]), device)
        return training_step(layer, module, inputs, contender)

    def in_float64(contender: str) -> Step:
        doubles = tree_map(
            lambda each: each.double() if each.is_floating_point() else each, arguments
        )
        return training_step(layer, copy.deepcopy(module).double(), doubles, contender)

    def is_right(contender: str, outputs: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
        return contender == CEILING or steps.or_in_float64(in_float64)(contender, outputs, expected)

    takes_edges = not EDGE_LISTS.isdisjoint(layer.inputs.split())
    result = Result(name, graph.name, width, problem.num_edges)
    steps.compare(result, step_for, [*others, *[CEILING] * takes_edges], setting, is_right)
    for heading, contender in (("both", OURS_COMPILED), ("ceiling", CEILING)):
        if contender in result.seconds:
            result.figures[heading] = round(result.seconds[EAGER] / result.seconds[contender], 2)
    return result
