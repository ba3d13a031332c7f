"""The functions of pyg-lib that PyG does not call."""

import operator
import pickle

import pytest
import torch
from support import check_derivatives, script

import fastsparse
from pyg_lib import ops, sampler

pytestmark = pytest.mark.skipif(
    ops.spline_basis is not fastsparse.spline_basis, reason="the original pyg-lib is installed"
)
T = torch.tensor
PTR, INDEX = T([0, 2, 2, 5]), T([0, 0, 2, 2, 2])


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def test_every_name_is_listed_and_pickles():
    assert len(set(ops.__all__) & set(dir(ops))) == 42
    for name in ops.__all__:
        assert pickle.loads(pickle.dumps(getattr(ops, name))) is getattr(ops, name)
    assert not hasattr(ops, "sampled_op")


@pytest.mark.parametrize(
    "name", [name for name in ops.__all__ if name.startswith(("sa", "sc", "se", "so", "gro", "i"))]
)
def test_functions_script(name):
    script(getattr(ops, name))


def test_products():
    x, weight, bias = randn(5, 3), randn(3, 3, 2), randn(3, 2)
    expected = torch.einsum("nk,nkm->nm", x, weight[INDEX])
    torch.testing.assert_close(torch.ops.pyg.segment_matmul(x, PTR, weight), expected)
    for function in ops.segment_matmul, script(ops.segment_matmul):
        torch.testing.assert_close(function(x, PTR, weight, bias), expected + bias[INDEX])
    check_derivatives(lambda x, *rest: ops.segment_matmul(x, PTR, *rest), x, weight, bias)

    def grouped(x):
        return ops.grouped_matmul([x[:2], x[2:]], [weight[0], weight[2]], [bias[0], bias[2]])

    for function in grouped, torch.compile(grouped, fullgraph=True, backend="aot_eager"):
        torch.testing.assert_close(torch.cat(function(x)), expected + bias[INDEX])


@pytest.mark.parametrize("ptr", [[0, 2, 2, 4], [1, 2, 2, 5], [0, 3, 2, 5], [0, 5], []], ids=str)
def test_segment_matmul_refuses_pointers_that_do_not_fit(ptr):
    with pytest.raises(ValueError, match=r"ptr|matrices"):
        ops.segment_matmul(randn(5, 3), T(ptr).long(), randn(3, 3, 2))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div"])
def test_sampled_arithmetic(name):
    function, combine = getattr(ops, f"sampled_{name}"), getattr(operator, name, operator.truediv)
    left, right, other = randn(3, 2), randn(5, 2).exp(), T([4, 1, 1, 0, 3])
    expected = combine(left[INDEX], right[other])
    assert torch.equal(function(left, right, INDEX, other), expected)
    assert torch.equal(function(left[INDEX], right, None, other), expected)
    assert torch.equal(torch.ops.pyg.sampled_op(left, right[other], INDEX, None, name), expected)
    check_derivatives(lambda a, b: function(a, b, INDEX, other), left, right)
    with pytest.raises(IndexError):
        function(left, right, other)
    with pytest.raises(ValueError, match="right gives"):
        function(left[:1], right)


def test_index_sort_is_stable_beyond_its_hint():
    values, order = ops.index_sort(T([7, -1, 7, 0]), 2)
    assert (values.tolist(), order.tolist()) == ([-1, 0, 7, 7], [1, 3, 0, 2])


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_softmax_csr(dim):
    x = randn(5, 5, 5)
    expected = torch.cat([run.softmax(dim) for run in x.split([2, 3], dim)], dim)
    torch.testing.assert_close(ops.softmax_csr(x, PTR, dim), expected)
    torch.testing.assert_close(
        ops.scatter_log_softmax(x, INDEX, dim, 3), expected.log(), atol=1e-9, rtol=0
    )


@pytest.mark.parametrize(
    ("layout", "reduce", "expected"),
    [
        ("csr", "sum", [6, 3, 15]),
        ("csr", "min", [1, 3, 2]),
        ("csr", "max", [3, 3, 6]),
        ("csr", "mean", [1.5, 0, 4]),
        ("coo", "sum", [6, 3, 15]),
        ("coo", "mean", [1.5, 3, 4]),
    ],
)
def test_what_a_segment_does_with_out(layout, reduce, expected):
    src, groups = T([1.0, 2, 2, 4, 6]), PTR if layout == "csr" else INDEX
    outs, name = torch.full([3, 3], 3.0), f"segment_{reduce}_{layout}"
    getattr(ops, name)(src, groups, outs[0])
    getattr(torch.ops.pyg, name)(src, groups, outs[1])
    getattr(ops, f"segment_{layout}")(src, groups, outs[2], reduce=reduce)
    assert outs.tolist() == [expected] * 3


def test_logsumexp_overwrites_the_groups_that_have_members():
    src, out = randn(5, 2), randn(3, 2)
    expected = torch.stack([src[:2].logsumexp(0), out[1], src[2:].logsumexp(0)])
    assert ops.scatter_logsumexp(src, INDEX, 0, out) is out
    torch.testing.assert_close(out, expected)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_subgraph(dtype):
    dense, nodes = torch.rand(9, 9) < 0.4, T([7, 2, 0, 5])
    matrix = dense.to_sparse_csr()
    graph = [each.to(dtype) for each in (matrix.crow_indices(), matrix.col_indices(), nodes)]
    rowptr, col, edges = sampler.subgraph(*graph)
    assert {rowptr.dtype, col.dtype, edges.dtype} == {dtype}
    pairs = torch.stack([nodes.repeat_interleave(rowptr.diff()), nodes[col]], 1)
    assert torch.equal(pairs, dense.nonzero()[edges])
    assert len(edges.unique()) == dense[nodes][:, nodes].sum()
    assert torch.ops.pyg.subgraph(*graph, False)[2] is None


@pytest.mark.parametrize("form", [lambda ids: ids.unsqueeze(1), torch.Tensor.short])
def test_samplers_take_columns_and_short_integers(form):
    key = "a", "to", "a"

    def samples(rowptr, col, seed, time):
        timed = {key: rowptr}, {key: col}, {"a": seed}, {key: [-1]}, {"a": time}
        return (
            sampler.subgraph(rowptr, col, seed)[1].long(),
            sampler.random_walk(rowptr, col, seed, 3),
            sampler.neighbor_sample(rowptr, col, seed, [-1, -1], time, disjoint=True),
            sampler.hetero_neighbor_sample(*timed, disjoint=True),
            ops.edge_sample(seed, rowptr),
        )

    graph = T([0, 1, 2, 3]), T([1, 2, 0]), T([2, 0]), T([0, 1, 2])
    torch.testing.assert_close(samples(*map(form, graph)), samples(*graph))
