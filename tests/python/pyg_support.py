"""PyG, or a skip of the module that imports this, and comparisons of fused calls with its own."""

import contextlib
import copy

import pytest
import torch
from fuse_support import no_thresholds

import fastsparse

pyg = pytest.importorskip("torch_geometric")
if pyg.typing.SparseTensor is not fastsparse.SparseTensor:
    pytest.skip("the original torch_sparse is installed", allow_module_level=True)

NODES, EDGES, WIDTH, EDGE_DIM, RELATIONS = 12, 60, 6, 2, 3


@contextlib.contextmanager
def acceleration(at_any_size=True):
    fastsparse.accelerate_pyg()
    fastsparse.pyg_report(reset=True)
    try:
        with no_thresholds() if at_any_size else contextlib.nullcontext():
            yield
    finally:
        fastsparse.accelerate_pyg(False)


def outcomes():
    return {outcome for counts in fastsparse.pyg_report().values() for outcome in counts}


def operators_run_by(function):
    """Their names, once for each call."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function()
    return [event.name.removeprefix("fastsparse::") for event in profile.events()]


def randn(*shape, device="cpu"):
    return torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)


def random_edges(num_sources=NODES, num_targets=NODES, num_edges=EDGES, device="cpu"):
    """Unsorted, with duplicates and at most one loop on a node. The last nodes are isolated."""
    ends = [torch.randint(size - 1, (num_edges,)) for size in (num_sources, num_targets)]
    edge_index = torch.stack(ends)
    edge_index[1] = (ends[1] + (ends[0] == ends[1])) % (num_targets - 1)
    if num_edges > 0:
        edge_index[:, :4] = torch.tensor([[0, 0, 2, 3], [1, 1, 2, 3]])
    return edge_index.to(device)


def tensors_in(value):
    if isinstance(value, fastsparse.SparseTensor):
        return tensors_in(value.coo())
    if isinstance(value, dict):
        return tensors_in(list(value.values()))
    if isinstance(value, (tuple, list)):
        return [tensor for part in value for tensor in tensors_in(part)]
    if isinstance(value, pyg.EdgeIndex):
        return [value.as_tensor()]
    return [value] if isinstance(value, torch.Tensor) else []


def step(model, args, kwargs):
    """The results, and the first and second derivatives of a loss in everything that has them."""
    torch.manual_seed(1)
    results = tensors_in(model(*args, **kwargs))
    leaves = [t for t in (*tensors_in([args, kwargs]), *model.parameters()) if t.requires_grad]
    loss = sum(t.sin().sum() for t in results if t.is_floating_point())
    options = {"retain_graph": True, "allow_unused": True}
    first = torch.autograd.grad(loss, leaves, **options)
    again = torch.autograd.grad(loss, leaves, create_graph=True, **options)
    slope = sum(each.square().sum() for each in again if each is not None)
    return results, first, torch.autograd.grad(slope, leaves, materialize_grads=True, **options)


def assert_same_as_pyg(model, *args, outcome="fused", **kwargs):
    """Twice, since the second call finds what the first has kept."""
    expected = step(copy.deepcopy(model), args, kwargs)
    with acceleration():
        for _ in range(2):
            torch.testing.assert_close(step(copy.deepcopy(model), args, kwargs), expected)
        assert outcomes() == {outcome}
