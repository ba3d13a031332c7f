"""Launches, scratch memory and waits, as the simulation counts them.

A fill or a copy is a launch, and a sort of up to 8 bits takes 6, as in CUB on a large input.
"""

import contextlib
import functools
from typing import NamedTuple

import pytest
import torch
from test_cuda_library import declared_cpu_only
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv, free_unbacked_symbols
from torch.utils._pytree import tree_leaves, tree_map_only

import fastsparse
from fastsparse import SparseTensor
from fastsparse._ops.registration.cuda_graphs import OTHER_WAITS, WAITS_FOR_SIZES
from fastsparse._runtime.loader import native_operators
from fastsparse_doctor.programs import PROGRAMS, Inputs

NODES, DEGREE, L2_BYTES = 64, 6, 64 << 10
WITHOUT_A_LAUNCH = "empty_strided", "as_strided", "view", "expand", "detach", "to"


class Cost(NamedTuple):
    launches: int
    scratch: float
    waits: int = 0


# The most for any call by the doctor's programs. Scratch is a multiple of the bytes of the call's
# arguments and results. The waits are those from which the package derives its tags.
BUDGETS = {
    name: cost._replace(waits=(WAITS_FOR_SIZES | OTHER_WAITS).get(name, 0))
    for names, cost in [
        ("sddmm ind2ptr ptr2ind _flatten_index _dropout_factors", Cost(1, 0)),
        ("_random_walk _biased_walk _require_unedited", Cost(1, 0)),
        ("_scatter_sum_in_any_order _argmax_gradient_of_values", Cost(2, 0)),
        ("_grid_cells _sample_entries", Cost(2, 0)),
        # The second launch joins the pieces of long rows.
        ("spmm_sum spmm_mean spmm_min spmm_max _spmm_extreme_values", Cost(2, 0.1)),
        ("_spmm _argmax_gradient_of_x", Cost(2, 0.1)),
        ("attention", Cost(2, 0.2)),
        ("_message_program", Cost(3, 0.1)),
        ("_attention_gradients", Cost(5, 0.2)),
        ("gather", Cost(2, 0.5)),
        ("scatter_sum scatter_mean", Cost(4, 1.5)),
        ("scatter_min scatter_max", Cost(3, 0.1)),
        # These are given the sort that their gradients will need too.
        ("scatter_std scatter_mul", Cost(2, 0.1)),
        ("scatter_logsumexp", Cost(3, 0.1)),
        ("scatter_softmax", Cost(4, 0.3)),
        ("_softmax_backward", Cost(5, 0.2)),
        ("index_sort group_index", Cost(8, 1)),
        ("csr2csc _spmm_unsorted", Cost(11, 1.3)),
        ("sort_entries", Cost(19, 1.2)),
        ("_inspect_pattern", Cost(3, 0.1)),
        ("remove_diag set_diag fill_diag _diag_destinations", Cost(6, 0.2)),
        ("_matching", Cost(17, 0.2)),
        ("_nearest", Cost(13, 1.2)),
        ("_periodic_neighbors", Cost(20, 4)),
        ("_neighbors", Cost(20, 4.5)),
        ("_farthest_points", Cost(12, 5)),
    ]
    for name in names.split()
}


def bytes_of(values):
    return sum(each.nbytes for each in tree_leaves(values) if isinstance(each, torch.Tensor))


class Call(NamedTuple):
    name: str
    cost: Cost  # with the scratch in bytes
    operand_bytes: int
    args: tuple


@contextlib.contextmanager
def native_calls(simulator):
    """Yields a list that gains each call of a native operator."""
    calls = []

    def measured(name, *args):
        before = simulator.costs()
        operator = getattr(torch.ops.fastsparse, name).default
        results = operator.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *args)
        launches, allocated, waits = (b - a for a, b in zip(before, simulator.costs(), strict=True))
        cost = Cost(launches, allocated - bytes_of(results), waits)
        calls.append(Call(name, cost, bytes_of([args, results]), args))
        return results

    with torch.library._scoped_library("fastsparse", "IMPL") as library:
        for name in native_operators():
            library.impl(name, functools.partial(measured, name), "BackendSelect")
        yield calls


def cost_of(simulator, function):
    """Of a call in which torch's own operators must move no data."""
    activities = [torch.profiler.ProfilerActivity.CPU]
    with native_calls(simulator) as calls, torch.profiler.profile(activities=activities) as profile:
        function()
    by_torch = {event.name for event in profile.events() if event.name.startswith("aten::")}
    assert by_torch <= {f"aten::{name}" for name in WITHOUT_A_LAUNCH}
    return Cost(*map(sum, zip(*(call.cost for call in calls), strict=True)))


def search_in_batches():
    points, batch = torch.rand(40, 3), torch.arange(40) // 20
    fastsparse.nearest(points, points, batch, batch)
    fastsparse.knn(points, points, 2, batch, batch)
    fastsparse.periodic_radius_graph(points, 0.7, torch.eye(3), batch=batch)


def has_unknown_size(call):
    """Whether a compiler sees that. It traces no operator that returns a number."""
    if call.name == "_inspect_pattern":
        return False
    with FakeTensorMode(shape_env=ShapeEnv()) as mode:
        args = tree_map_only(torch.Tensor, mode.from_tensor, call.args)
        results = tree_leaves(getattr(torch.ops.fastsparse, call.name)(*args))
    return any(map(free_unbacked_symbols, results))


def assert_tags_follow_waits(calls):
    """Inductor's CUDA graphs leave out a node that has the tag or a result of unknown size."""
    waiting = [call for call in calls if call.cost.waits > 0]
    operators = {name: getattr(torch.ops.fastsparse, name).default for name in native_operators()}
    tagged = {name for name, each in operators.items() if torch.Tag.cudagraph_unsafe in each.tags}
    assert tagged == {call.name for call in waiting if not has_unknown_size(call)}
    assert {call.name for call in waiting} == {name for name in BUDGETS if BUDGETS[name].waits}


def test_every_operator_keeps_its_budget(simulator, pretend):
    with native_calls(simulator) as calls:
        for program in PROGRAMS.values():
            inputs = Inputs(torch.device("cpu"), torch.float32)
            results = [each for each in program.run(inputs) if each.requires_grad]
            torch.autograd.backward(results, [torch.ones_like(each) for each in results])
        search_in_batches()
    spent = {}
    for name, cost, operand_bytes, _ in calls:
        relative = cost._replace(scratch=cost.scratch / operand_bytes)
        spent[name] = Cost(*map(max, relative, spent.get(name, relative)))
    on_a_gpu = {
        name for name in native_operators() if f"fastsparse::{name}" not in declared_cpu_only()
    }
    assert set(spent) == set(BUDGETS) == on_a_gpu
    over = {
        name: cost
        for name, cost in spent.items()
        if any(used > allowed for used, allowed in zip(cost, BUDGETS[name], strict=True))
    }
    assert over == {}
    assert_tags_follow_waits(calls)


def short_rows(value):
    row, col = torch.randint(NODES, (2, NODES * DEGREE))
    return SparseTensor(row=row, col=col, value=value, sparse_sizes=(NODES, NODES))


@pytest.mark.parametrize("width", [1, 8, 47, 64, 256])
@pytest.mark.parametrize("is_filled", [False, True], ids=["used", "filled"])
def test_a_known_product_is_one_launch_in_each_direction(simulator, pretend, width, is_filled):
    adj = short_rows(torch.randn(NODES * DEGREE))
    x, grad = torch.randn(NODES, width, requires_grad=True), torch.randn(NODES, width)
    first = adj @ x
    first_grad = torch.autograd.grad(first, x, grad)[0]
    if is_filled:
        adj.fill_cache_()
    else:
        for _ in range(9):
            torch.autograd.grad(adj @ x, x, grad)
    outs = []
    assert cost_of(simulator, lambda: outs.append(adj @ x)) == Cost(1, 0)
    assert cost_of(simulator, lambda: outs.extend(torch.autograd.grad(outs[0], x, grad))) == Cost(
        1, 0
    )
    assert all(map(torch.equal, outs, [first, first_grad]))


@pytest.mark.parametrize(
    ("reduce", "dtype", "launches"),
    [
        ("sum", torch.float32, 4),
        ("sum", torch.bfloat16, 4),
        ("mean", torch.float32, 4),
        ("sum", torch.int64, 3),
        ("max", torch.float32, 3),
    ],
)
@pytest.mark.parametrize("width", [1, 8])
def test_a_narrow_scatter_does_not_sort(simulator, pretend, reduce, dtype, launches, width):
    src, index = torch.ones(500, width, dtype=dtype), torch.randint(NODES, (500,))
    small = torch.ops.fastsparse._tune("small_scatter", 1)  # so that only the width counts
    try:
        cost = cost_of(simulator, lambda: fastsparse.scatter(src, index, 0, None, NODES, reduce))
    finally:
        torch.ops.fastsparse._tune("small_scatter", small)
    assert (cost.launches, cost.waits) == (launches, 0)
    assert cost.scratch <= NODES * (12 * width + 8)


@pytest.mark.parametrize(("name", "launches"), [("softmax", 4), ("mean", 4)])
def test_a_backward_pass_does_not_sort(simulator, pretend, name, launches):
    src = torch.randn(500, 20, dtype=torch.float64, requires_grad=True)
    out = getattr(fastsparse, f"scatter_{name}")(
        src, torch.randint(NODES, (500,)), 0, dim_size=NODES
    )
    with native_calls(simulator) as calls:
        out.backward(out)
    assert sum(call.cost.launches for call in calls) <= launches
