"""Fused calls drop, keep, size and store what PyG's own do."""

import contextlib
import copy
import itertools

import pytest
import torch
from pyg_support import (
    EDGES,
    NODES,
    WIDTH,
    acceleration,
    outcomes,
    pyg,
    randn,
    random_edges,
    tensors_in,
)
from support import script
from test_pyg_fusion import CASES, as_adj_t, call_of

from fastsparse import SparseTensor

nn = pyg.nn
pytestmark = pytest.mark.filterwarnings("ignore:.*(beta state|torch.jit|invariant)")

VARIANTS = [
    *[(name, {}) for name in CASES],
    ("gcn weighted", {"normalize": False}),
    ("gcn weighted", {"add_self_loops": False}),
    ("gcn weighted", {"cached": True}),
    ("gcn2 weighted", {"cached": True}),
    ("appnp weighted", {"dropout": 0.3}),
    ("appnp weighted", {"cached": True}),
    ("sg weighted", {"cached": True}),
    ("lg weighted", {"normalize": False}),
    ("gat", {"bias": False, "add_self_loops": False}),
    ("gat edges", {"add_self_loops": False, "bias": False}),
    ("gat edges", {"fill_value": "max"}),
    ("gat edges", {"fill_value": 1.0}),
    ("gat edges", {"edge_dim": -1}),
    ("gatv2", {"bias": False}),
    ("gatv2 edges", {"add_self_loops": False}),
    ("transformer", {"root_weight": False}),
    ("transformer edges", {"root_weight": False, "dropout": 0.3}),
    ("transformer edges", {"edge_dim": None}),
    ("gine", {"edge_dim": None}),
    ("rgcn", {"num_bases": 2, "root_weight": False}),
    ("rgcn", {"num_blocks": 2}),
]
each_variant = pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str)
GAT_EDGES = ("gat edges", "gatv2 edges")
PYGS_ERRORS = (RuntimeError, ValueError, IndexError, AssertionError, NotImplementedError)


def variant(name, options, edge_index, x=None):
    layer, arguments = call_of(name, edge_index, x, **options)
    if options.get("edge_dim", 0) is None:
        shape = (WIDTH,) if name == "gine" else (2, 3)
        arguments["edge_attr"] = randn(edge_index.size(1), *shape)
    return layer, arguments


def can_take_adj_t(name, options):
    return name not in GAT_EDGES or "add_self_loops" in options


def operands_of(arguments):
    """By name, with an adj_t standing for its values."""
    operands = {
        key: each.storage.value() if isinstance(each, SparseTensor) else each
        for key, each in arguments.items()
    }
    return {key: each for key, each in operands.items() if isinstance(each, torch.Tensor)}


def results_and_gradients(layer, arguments, refilled=None):
    """Of copies of the arguments. `refilled` names an operand or numbers a result."""
    arguments = dict(arguments)
    for cache in vars(layer).keys() & {"_cached_edge_index", "_cached_adj_t", "_cached_x"}:
        setattr(layer, cache, None)
    for key, each in operands_of(arguments).items():
        each = each.detach().clone().requires_grad_(each.requires_grad)
        is_matrix = isinstance(arguments[key], SparseTensor)
        arguments[key] = arguments[key].set_value(each, "coo") if is_matrix else each
    torch.default_generator.manual_seed(1)
    results = [t for t in tensors_in(layer(**arguments)) if t.is_floating_point()]
    kept, operands = [t.detach().clone() for t in results], operands_of(arguments)
    loss = (results[0] * torch.randn_like(results[0])).sum()
    if refilled is not None:
        (operands | dict(enumerate(results)))[refilled].detach().zero_()
    leaves = [t for t in (*operands.values(), *layer.parameters()) if t.requires_grad]
    if not loss.requires_grad:
        return kept
    return [*kept, *torch.autograd.grad(loss, leaves, materialize_grads=True)]


def assert_same_where_pyg_is_finite(layer, arguments):
    layer(**arguments)  # for lazy parameters
    expected = results_and_gradients(layer, arguments)
    with acceleration():
        actual = results_and_gradients(layer, arguments)
        assert outcomes() == {"fused"}
    for ours, pygs in zip(actual, expected, strict=True):
        torch.testing.assert_close(ours[pygs.isfinite()], pygs[pygs.isfinite()])
    return expected


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize(
    ("name", "options"),
    [each for each in VARIANTS if each[0] in GAT_EDGES and "add_self_loops" not in each[1]],
    ids=str,
)
def test_features_of_replaced_loops_reach_nothing(name, options, bad):
    layer, arguments = variant(name, options, edge_index := random_edges())
    arguments["edge_attr"].detach()[edge_index[0] == edge_index[1]] = bad
    assert all(t.isfinite().all() for t in assert_same_where_pyg_is_finite(layer, arguments))


@pytest.mark.parametrize("name", ["gcn", "gcn2", "appnp", "sg"])
@pytest.mark.parametrize("as_matrix", [False, True])
def test_weights_of_replaced_loops_reach_nothing(name, as_matrix):
    edge_index = random_edges()
    edge_index[:, 5] = 2  # replaces edge 2
    layer, arguments = call_of(f"{name} weighted", edge_index)
    arguments["edge_weight"].detach()[2] = torch.nan
    expected = assert_same_where_pyg_is_finite(
        layer, as_adj_t(arguments) if as_matrix else arguments
    )
    assert all(t.isfinite().all() for t in expected)


@each_variant
def test_features_of_an_isolated_node_reach_no_more_than_in_pyg(name, options):
    layer, arguments = variant(name, options, random_edges())
    arguments["x"].detach()[-1] = torch.nan
    assert_same_where_pyg_is_finite(layer, arguments)


def test_gine_drops_a_message_of_minus_infinity():
    layer, arguments = variant("gine", {"edge_dim": None}, random_edges())
    arguments["edge_attr"].detach()[::3] = -torch.inf
    assert all(t.isfinite().all() for t in assert_same_where_pyg_is_finite(layer, arguments))


def refills_that_pyg_allows(layer, arguments):
    """Yields the tensors that are trained, what is refilled, and PyG's results and gradients."""
    operands = operands_of(arguments)
    floats = [t for t in operands.values() if t.is_floating_point()]
    results = [0, 1] if "return_attention_weights" in arguments else [0]
    without_maps = [t for key, t in layer.named_parameters() if "lin" not in key]
    for trained in [*floats, *layer.parameters()], floats[:1], floats[1:], without_maps:
        if trained:
            train_only(trained, layer, arguments)
            expected = results_and_gradients(layer, arguments)
            for refilled in *operands, *results:
                with contextlib.suppress(RuntimeError):
                    in_pyg = results_and_gradients(layer, arguments, refilled)
                    if all(map(torch.equal, in_pyg, expected)):
                        yield trained, refilled, expected


def train_only(trained, layer, arguments):
    for each in *operands_of(arguments).values(), *layer.parameters():
        each.requires_grad_(any(each is t for t in trained))


@each_variant
def test_what_pyg_lets_one_refill_may_be_refilled(name, options):
    layer, arguments = variant(name, options, random_edges()[:, 4:])
    layer(**arguments)  # for lazy parameters
    calls = [arguments]
    if can_take_adj_t(name, options):
        calls.append(as_adj_t(dict(arguments)))
        for operand in operands_of(calls[1]).values():
            operand.detach_()
    if name.startswith(("gat", "transformer")):
        calls += [call | {"return_attention_weights": True} for call in calls]
    allowed = [(call, *each) for call in calls for each in refills_that_pyg_allows(layer, call)]
    assert allowed
    with acceleration():
        for call, trained, refilled, expected in allowed:
            train_only(trained, layer, call)
            actual = results_and_gradients(layer, call, refilled)
            torch.testing.assert_close(actual, expected, msg=f"after refilling {refilled}")
        assert outcomes() == {"fused"}


def graphs(edge_index, sizes):
    """Functions, since a call may store sizes in an EdgeIndex."""
    yield lambda: edge_index
    yield lambda: pyg.EdgeIndex(edge_index, sparse_size=(sizes[0] - 1, None))
    for order, size in itertools.product([None, "row", "col"], [None, sizes]):
        edges = edge_index[:, edge_index[int(order == "col")].argsort()]
        yield lambda e=edges, o=order, s=size: pyg.EdgeIndex(e, sort_order=o, sparse_size=s)


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *[(name, {}) for name in CASES if " " not in name],
        *[(name, {"add_self_loops": False}) for name in ("gcn", "gat", "gatv2", "gat edges")],
    ],
    ids=str,
)
def test_sizes_and_errors_follow_pyg(name, options, flow):
    fused = 0
    for sizes, spare in [((5, 5), 1), ((5, 3), 0), ((3, 5), 1)]:
        edge_index = torch.stack([torch.arange(45) // 3 % (size - spare) for size in sizes])
        layer, arguments = call_of(name, edge_index, **options, flow=flow)
        layer.float()
        arguments = {k: t.float() if t.is_floating_point() else t for k, t in arguments.items()}
        first, second = (torch.randn(size, WIDTH) for size in sizes)
        inputs = [{"x": first} | ({"x_0": first} if name == "gcn2" else {})]
        if CASES[name].is_bipartite:
            inputs += [{"x": x} for x in ((first, second), (second, first))]
        if "size" in layer.forward.__code__.co_varnames[: layer.forward.__code__.co_argcount]:
            inputs += [{"x": (first, None), "size": size} for size in (None, sizes)]
        calls = list(itertools.product(graphs(edge_index, sizes), inputs))

        def outcome(graph, given, layer=layer, arguments=arguments):
            edges = graph()
            try:
                with torch.no_grad():
                    out = layer(**arguments | given | {"edge_index": edges})
            except PYGS_ERRORS:
                return None
            return out, edges.sparse_size(int(flow == "source_to_target")) if isinstance(
                edges, pyg.EdgeIndex
            ) else None

        expected = [outcome(*call) for call in calls]
        with acceleration():
            for call, pygs in zip(calls, expected, strict=True):
                ours = outcome(*call)
                if pygs is not None:
                    torch.testing.assert_close(ours, pygs, rtol=1e-4, atol=1e-4)
                elif name not in (
                    "graph",
                    "rgcn",
                ):  # where PyG also trips over sizes that it infers
                    assert ours is None
            fused += "fused" in outcomes()
    assert fused >= 2


@pytest.mark.parametrize("name", ["gat", "graph"])
def test_a_sorted_edge_index_without_sizes_is_fused(name):
    layer, _ = call_of(name, random_edges(), **({"add_self_loops": False} if name == "gat" else {}))
    edge_index = pyg.EdgeIndex([[0, 2, 1], [0, 0, 1]], sort_order="col")
    with acceleration():
        assert len(layer((randn(3, WIDTH), None), edge_index, size=(3, 2))) == 2
        assert outcomes() == {"fused"}


def state_of(layer):
    """Every attribute of the layer and of its parts, reduced to what can be compared."""
    state = {}
    for path, module in layer.named_modules():
        for key, value in vars(module).items():
            is_scalar = isinstance(value, (bool, int, float, str, type(None)))
            size = len(value) if isinstance(value, dict) else None
            state[path, key] = (value if is_scalar else type(value), size), tensors_in(value)
    return state


@each_variant
@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_call_leaves_the_layer_as_pygs_does(name, options, as_matrix):
    layer, arguments = variant(name, options, random_edges())
    if as_matrix and can_take_adj_t(name, options):
        arguments = as_adj_t(arguments)
    twin = copy.deepcopy(layer)

    def after_a_call(layer):
        torch.manual_seed(1)
        layer(**arguments)
        return state_of(layer), torch.get_rng_state()

    expected, expected_rng = after_a_call(twin)
    with acceleration():
        actual, rng = after_a_call(layer)
        assert outcomes() == {"fused"}
    assert torch.equal(rng, expected_rng)
    assert {key: each[0] for key, each in actual.items()} == {
        key: each[0] for key, each in expected.items()
    }
    for key, (_, tensors) in actual.items():
        torch.testing.assert_close(tensors, expected[key][1])


def test_rgcn_can_be_scripted_after_a_fused_call():
    layer, arguments = call_of("rgcn", random_edges())
    with acceleration():
        expected = layer(**arguments)
        assert outcomes() == {"fused"}
        torch.testing.assert_close(script(layer)(**arguments), expected)


def test_an_assigned_aggr_counts_as_in_pyg():
    layer, arguments = call_of("gcn", random_edges())
    layer.aggr, arguments = "mean", as_adj_t(arguments)
    expected = layer(**arguments)
    with acceleration():
        torch.testing.assert_close(layer(**arguments), expected)


class Helper(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


HELPERS = {
    "gather": lambda x, index: nn.SimpleConv()._index_select(x, index),
    "sum": lambda x, index: pyg.utils.scatter(x, index, dim_size=NODES),
    "mean": lambda x, index: pyg.utils.scatter(x, index, reduce="mean"),
    "softmax": lambda x, index: pyg.utils.softmax(x, index),
}


@pytest.mark.parametrize("name", [*HELPERS, "spmm"])
def test_helpers_allow_pygs_refills_and_spread_no_nan(name):
    source, target = random_edges()
    if name == "spmm":
        values = randn(EDGES)
        adj_t = SparseTensor(row=target, col=source, value=values, sparse_sizes=(NODES, EDGES))
        adj_t.storage.value().detach_()
        helper, index = Helper(lambda x, index: pyg.utils.spmm(index, x)), adj_t
    else:
        helper, index = Helper(HELPERS[name]), target
    arguments = {"x": randn(EDGES, WIDTH), "index": index}
    allowed = list(refills_that_pyg_allows(helper, arguments))
    assert allowed
    with acceleration():
        for trained, refilled, expected in allowed:
            train_only(trained, helper, arguments)
            torch.testing.assert_close(results_and_gradients(helper, arguments, refilled), expected)
    arguments["x"].detach()[-1] = torch.nan
    expected = results_and_gradients(helper, arguments)
    with acceleration():
        actual = results_and_gradients(helper, arguments)
    torch.testing.assert_close(actual, expected, equal_nan=True)
