"""PyG's functions on self loops give PyG's results, from what was derived once for a graph."""

import contextlib
import copy
import gc
import io
import weakref

import numpy as np
import pytest
import torch
from pretend_gpu import Stream, pretend_gpu
from pyg_support import (
    EDGES,
    NODES,
    WIDTH,
    acceleration,
    operators_run_by,
    pyg,
    randn,
    random_edges,
    step,
    tensors_in,
)
from support import script, trace

from fastsparse import SparseTensor
from fastsparse._plan.index_plan import forget_plans, plan_of

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta state|pyg-lib|torch.jit|invariant)")

utils, gcn = pyg.utils, pyg.nn.conv.gcn_conv
# Each takes an edge_index and a tensor of its edges, and looks its function up when called.
CALLS = {
    "remove": lambda e, w: utils.remove_self_loops(e, w),
    "add": lambda e, w: utils.add_self_loops(e, w, "mean", NODES),
    "add unsized": lambda e, w: utils.add_self_loops(e, w),
    "remaining": lambda e, w: utils.add_remaining_self_loops(e, w, 3.0, NODES),
    "chain": lambda e, w: utils.add_self_loops(*utils.remove_self_loops(e, w), num_nodes=NODES),
    "gcn": lambda e, w: gcn.gcn_norm(e, w, NODES, improved=True),
    "gcn reversed": lambda e, w: gcn.gcn_norm(e, w, flow="target_to_source", dtype=torch.float64),
}
ALL_CALLS = CALLS | {"gcn bare": lambda e, w: gcn.gcn_norm(e, w, NODES, add_self_loops=False)}
EDITS = {
    "torch": lambda t: t[..., 5:9].fill_(7),
    "data": lambda t: t.data[..., 5:9].fill_(7),
    "numpy": lambda t: t.numpy()[..., 5:9].fill(7),
}


@contextlib.contextmanager
def at_any_size():
    with acceleration(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastsparse._pyg.edge_lists.LEAST_EDGES", 0)
        yield


def outcome(call, *args):
    try:
        results = call(*args)
    except Exception as error:
        return type(error), str(error)
    return [type(each) for each in results], [
        (t.dtype, t.layout, str(t.to_dense().tolist())) for t in tensors_in(results)
    ]


def assert_same_outcomes(call, cases):
    """Each case is the arguments of a call. It runs twice, on nothing that another has left."""
    expected = [outcome(call, *args) for args in cases]
    with at_any_size():
        for args, pygs in zip(cases, expected, strict=True):
            forget_plans()
            assert [outcome(call, *args), outcome(call, *args)] == [pygs, pygs]


GRAPHS = {
    "plain": lambda e: e,
    "no loops": lambda e: e[:, 4:].contiguous(),
    "only loops": lambda e: e[:1].expand(2, -1),
    "empty": lambda e: e[:, :0],
    "int32": lambda e: e.int(),
    "transposed": lambda e: e.t().contiguous().t(),
    "negative": lambda e: e - 1,
    "too large": lambda e: e + 5,
    "int16": lambda e: e.short(),
    "three rows": lambda e: e[[0, 1, 1]],
    "EdgeIndex": lambda e: pyg.EdgeIndex(e),
    "torch sparse": lambda e: utils.to_torch_coo_tensor(e, size=NODES),
}


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("name", ALL_CALLS)
def test_results_and_errors_are_pygs(name, graph):
    edge_index = GRAPHS[graph](random_edges())
    weights = torch.randint(1, 9, edge_index.shape[1:])
    per_edge = None, weights.float(), weights, weights[1:], weights.repeat(2, 1).t().double()
    assert_same_outcomes(ALL_CALLS[name], [(edge_index, each) for each in per_edge])


@pytest.mark.parametrize("num_nodes", [None, 0, 3, -1, (NODES, 5), np.int64(NODES), 2.5])
@pytest.mark.parametrize("fill", [None, 2, torch.tensor([1.0, 2.0]), "max", "unknown", [1]])
def test_any_size_and_fill_value(num_nodes, fill):
    names = "add_self_loops", "add_remaining_self_loops"
    cases = [(name, random_edges(), torch.randn(EDGES, 2), fill, num_nodes) for name in names]
    assert_same_outcomes(lambda name, *rest: getattr(utils, name)(*rest), cases)


@pytest.mark.parametrize("name", ALL_CALLS)
def test_derivatives_are_pygs(name, device):
    class Model(torch.nn.Module):
        def forward(self, edge_index, weights):
            return ALL_CALLS[name](edge_index, weights.exp())

    arguments = random_edges(device=device), randn(EDGES, device=device)
    expected = step(Model(), arguments, {})
    with at_any_size():
        with torch.inference_mode():
            Model()(*arguments)
        torch.testing.assert_close(step(Model(), arguments, {}), expected)


def test_the_degree_of_a_hub_is_right_in_bfloat16():
    edge_index = torch.stack([torch.arange(5000), torch.zeros(5000, dtype=torch.long)])
    expected = gcn.gcn_norm(edge_index, dtype=torch.float64)[1].bfloat16()
    with acceleration():
        torch.testing.assert_close(gcn.gcn_norm(edge_index, dtype=torch.bfloat16)[1], expected)


@pytest.mark.parametrize("name", CALLS)
def test_every_result_has_the_same_plans_without_a_comparison(name, monkeypatch):
    edge_index = random_edges()
    with at_any_size():
        first, second = (CALLS[name](edge_index, None)[0] for _ in range(2))
        monkeypatch.setattr("fastsparse._ops.compare._same_indices", None)
        for row in 0, 1:
            plan = plan_of(first[row])
            assert plan.index.tolist() == first[row].tolist()
            assert plan is plan_of(second.unbind()[row]) is plan_of(second.t()[:, row])
        assert plan_of(first) is plan_of(second)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("name", ALL_CALLS)
def test_the_input_may_be_edited(name, edit):
    call, edge_index = ALL_CALLS[name], random_edges()
    edited = edge_index.clone()
    EDITS[edit](edited)
    expected = call(edge_index.clone(), None), call(edited, None)
    with at_any_size():
        before = call(edge_index, None)
        before = copy.deepcopy(before) if before[0] is edge_index else before
        EDITS[edit](edge_index)
        torch.testing.assert_close((before, call(edge_index, None)), expected)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("name", CALLS)
def test_the_result_may_be_edited(name, edit):
    call, edge_index = CALLS[name], random_edges()
    expected, edited = call(edge_index, None), call(edge_index, None)
    for tensor in tensors_in(edited):
        EDITS[edit](tensor)
    of_edited = call(edited[0], None)
    with at_any_size():
        untouched, result = call(edge_index, None), call(edge_index, None)
        row = result[0][0]
        plan = plan_of(row)
        for tensor in tensors_in(result):
            EDITS[edit](tensor)
        assert plan_of(row).index.tolist() == edited[0][0].tolist()
        torch.testing.assert_close((result, call(result[0], None)), (edited, of_edited))
        again = call(edge_index, None)
        torch.testing.assert_close((untouched, again), (expected, expected))
        assert plan_of(again[0][0]) is plan


def test_a_result_may_be_resized_viewed_and_saved():
    edge_index, file = random_edges(), io.BytesIO()
    expected = CALLS["add"](edge_index, None)[0]
    with at_any_size():
        grown, viewed, saved = (CALLS["add"](edge_index, None)[0] for _ in range(3))
        for index in grown.zero_().resize_(2, 500).fill_(1)[1], viewed.view(torch.int32)[0]:
            assert plan_of(index).index.tolist() == index.tolist()
        torch.save(saved, file)
        assert torch.equal(torch.load(io.BytesIO(file.getvalue())), expected)
        assert torch.equal(CALLS["add"](edge_index, None)[0], expected)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("forgets", [False, True])
def test_memory_is_freed_without_a_collection(name, forgets):
    with at_any_size():
        tensors = [random_edges()]
        tensors.append(CALLS[name](tensors[0], None)[0])
        kept = [weakref.ref(plan_of(each)) for each in (*tensors, tensors[1][0])]
        gc.disable()
        forget_plans() if forgets else tensors.clear()
        alive = [each() for each in kept]
        gc.enable()
        assert alive == [None] * 3


def test_a_long_chain_does_not_pile_up():
    source = edge_index = random_edges()
    with at_any_size():
        kept = []
        for _ in range(20):
            edge_index = utils.remove_self_loops(edge_index)[0]
            kept.append(weakref.ref(plan_of(edge_index)))
        assert sum(each() is not None for each in kept) <= 5
    assert torch.equal(edge_index, utils.remove_self_loops(source)[0])


@pytest.mark.parametrize("has_value", [False, True])
@pytest.mark.parametrize("adds", [False, True])
def test_a_matrix_is_normalized_onto_one_plan(has_value, adds):
    row, col = random_edges()
    value = torch.rand(EDGES) if has_value else None
    adj_t = SparseTensor(row=row, col=col, value=value, sparse_sizes=(NODES, NODES))
    expected = gcn.gcn_norm(adj_t, add_self_loops=adds).coo()
    with acceleration():
        first = gcn.gcn_norm(adj_t, add_self_loops=adds)
        first.storage.value().numpy().fill(0)
        second = gcn.gcn_norm(adj_t, add_self_loops=adds)
        assert first.storage._plan is second.storage._plan
        torch.testing.assert_close(second.coo(), expected)


def test_a_new_matrix_takes_no_more_operators_than_with_pyg():
    def diagonal_edits():
        row, col = random_edges()
        adj_t = SparseTensor(row=row, col=col, sparse_sizes=(NODES, NODES))
        return sum("diag" in name for name in operators_run_by(lambda: gcn.gcn_norm(adj_t)))

    pygs = diagonal_edits()
    with acceleration():
        assert 0 < diagonal_edits() <= pygs


class OwnLayer(torch.nn.Module):
    def forward(self, x, edge_index):
        edge_index, _ = utils.remove_self_loops(edge_index)
        weights = x[edge_index[0], 0].exp()
        edge_index, weights = utils.add_self_loops(edge_index, weights, 2.0, x.size(0))
        edge_index, weights = utils.add_remaining_self_loops(edge_index, weights, "mean", x.size(0))
        return weights.sin() * edge_index[0]


@pytest.mark.parametrize("make", [OwnLayer, lambda: pyg.nn.GCNConv(WIDTH, 2)], ids=["own", "gcn"])
@pytest.mark.parametrize("tool", ["script", "trace", "compile"])
def test_compilers_get_pygs_functions(make, tool):
    layer, x, graphs = make(), torch.randn(NODES, WIDTH), [random_edges(), random_edges()]
    expected = [layer(x, each) for each in graphs]
    with (
        at_any_size(),
        torch._dynamo.config.patch(
            capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True
        ),
    ):
        if tool == "script":
            layer = script(layer)
        elif tool == "trace":
            layer = trace(layer, x, graphs[0])
        else:
            layer = torch.compile(layer, backend="eager", fullgraph=True)
        torch.testing.assert_close([layer(x, each) for each in graphs], expected)


def test_fx_records_pygs_operations():
    def function(edge_index):
        return utils.add_remaining_self_loops(edge_index, num_nodes=NODES)[0]

    edge_index = random_edges()
    with at_any_size():
        traced = torch.fx.symbolic_trace(function)
    assert torch.equal(traced(edge_index), function(edge_index))


@pytest.mark.parametrize("name", ["remove", "add", "remaining", "chain", "gcn", "gcn bare"])
def test_a_gpu_waits_no_more_than_with_pyg_and_has_plans_for_each_stream(name, monkeypatch):
    call, edge_index = ALL_CALLS[name], random_edges()
    expected = call(edge_index, None)

    def waits():
        names = operators_run_by(lambda: call(edge_index, None))
        return names.count("aten::nonzero") + names.count("aten::item")

    pygs = waits()
    with pretend_gpu() as gpu, at_any_size():
        monkeypatch.setattr("fastsparse._pyg.edge_lists.cuda_problem", lambda: None)
        assert waits() <= pygs
        assert waits() == 0
        first, second = call(edge_index, None), call(edge_index, None)
        plan = plan_of(first[0][0])
        assert plan_of(second[0][0]) is plan
        with gpu.on(Stream(gpu)):
            assert plan_of(second[0][0]) is not plan
        with gpu.capturing():
            assert waits() == pygs
        torch.testing.assert_close(second, expected)
        second[0][0, 0] = 7
        assert plan_of(second[0][0]).index[0] == 7
