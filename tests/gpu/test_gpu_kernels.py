"""Every kernel on hubs, empty rows and odd widths. compute-sanitizer runs these too."""

import contextlib

import pytest
import torch
from pretend_gpu import pretend_gpu
from torch.testing import assert_close

import fastsparse
from fastsparse import SparseTensor
from fastsparse_doctor.programs import PROGRAMS
from fastsparse_doctor.thorough import disagreements

NUM_ROWS, NUM_COLS = 90, 70
DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]


def skewed_rows():
    lengths = torch.randint(0, 9, (NUM_ROWS,))
    lengths[[0, 5, 6, -1]] = torch.tensor([0, 1100, 129, 0])
    return torch.repeat_interleave(lengths)


def small_integers(*shape):
    """Their sums are exact in float32 in any order, so results round only once."""
    return torch.randint(-2, 3, shape).double()


def leaf(tensor, device, dtype):
    return tensor.detach().to(device, dtype).requires_grad_()


def assert_rounds_to(actual, expected):
    assert_close(actual.cpu(), expected.to(actual.dtype), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("width", [1, 2, 8, 47, 136])
def test_spmm_and_both_gradients(gpu, dtype, width):
    row = skewed_rows()
    col = torch.randint(NUM_COLS, row.shape)
    value, x = small_integers(len(row)), small_integers(NUM_COLS, width)
    grad = small_integers(NUM_ROWS, width)
    dense = x.new_zeros(NUM_ROWS, NUM_COLS).index_put((row, col), value, accumulate=True)

    index_dtype = torch.int32 if width % 2 else torch.int64
    inputs = leaf(value, gpu, dtype), leaf(x, gpu, dtype)
    adj = SparseTensor(
        row=row.to(gpu, index_dtype),
        col=col.to(gpu, index_dtype),
        value=inputs[0],
        sparse_sizes=(NUM_ROWS, NUM_COLS),
    )
    out = adj @ inputs[1]
    value_grad, x_grad = torch.autograd.grad(out, inputs, grad.to(gpu, dtype))
    assert_rounds_to(out, dense @ x)
    assert_rounds_to(x_grad, dense.T @ grad)
    assert_rounds_to(value_grad, (grad[row] * x[col]).sum(1))


@pytest.mark.parametrize("width", [1, 8, 64])
@pytest.mark.parametrize("longest_row", [0, 1100])
def test_a_product_is_right_whatever_it_is_told_of_its_rows(gpu, width, longest_row):
    row = skewed_rows()
    col, x = torch.randint(NUM_COLS, row.shape), small_integers(NUM_COLS, width)
    rowptr = torch.searchsorted(row, torch.arange(NUM_ROWS + 1))
    operands = rowptr.to(gpu), col.to(gpu), None, x.to(gpu, torch.float32)
    out = torch.ops.fastsparse._spmm(*operands, False, None, longest_row)
    assert_rounds_to(out, x.new_zeros(NUM_ROWS, width).index_add(0, row, x[col]))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("width", [1, 40])
def test_both_gradients_of_a_maximum(gpu, dtype, width):
    col = skewed_rows()
    row, order = torch.randint(NUM_COLS, col.shape).sort()
    col, rowptr = col[order], torch.searchsorted(row, torch.arange(NUM_COLS + 1))
    value, x = small_integers(len(col)), small_integers(NUM_ROWS, width)
    grad = small_integers(NUM_COLS, width)
    operators, pattern = torch.ops.fastsparse, (rowptr.to(gpu), col.to(gpu))
    inputs = leaf(value, gpu, dtype), leaf(x, gpu, dtype)
    out, arg = operators.spmm_max(*pattern, *inputs)
    with contextlib.nullcontext() if gpu.type == "cuda" else pretend_gpu():
        actual = torch.autograd.grad(out, inputs, grad.to(gpu, dtype))
    terms = value.requires_grad_()[:, None] * x.requires_grad_()[col]
    expected = torch.autograd.grad(terms.gather(0, arg.cpu()), (value, x), grad)
    for each, wanted in zip(actual, expected, strict=True):
        assert_rounds_to(each, wanted)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_sums_in_any_order(gpu, dtype):
    index = skewed_rows().flip(0)
    src = small_integers(2, len(index), 5)
    out = torch.ops.fastsparse._scatter_sum_in_any_order(
        src.to(gpu, dtype), 1, NUM_ROWS, index.to(gpu)
    )
    assert_rounds_to(out, src.new_zeros(2, NUM_ROWS, 5).index_add(1, index, src))


def test_narrow_sums_are_accurate_at_every_scale(gpu):
    """Each group has a scale of its own, from the subnormal numbers to the largest."""
    index = torch.randint(54, (3000,))
    src = (torch.randn(3000).double() * 2.0 ** (5 * index - 145)).float()
    sums, bounds = (
        torch.zeros(54).double().index_add(0, index, each.double()) for each in (src, src.abs())
    )
    actual = torch.ops.fastsparse.scatter_sum(src.to(gpu), 0, 54, index.to(gpu)).cpu()
    assert ((actual - sums).abs() <= sums.abs() * 2**-24 + bounds * 2**-45).all()


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_doctors_programs(hardware, name):
    assert list(disagreements(name, str(hardware))) == []


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("width", [1, 12, 33])
def test_scatter_of_misaligned_rows(gpu, either_scatter, reduce, width):
    index = skewed_rows()
    index = index[torch.randperm(len(index))]
    src = small_integers(len(index), width + 1)
    expected = src.new_zeros(NUM_ROWS, width).scatter_reduce(
        0,
        index[:, None].expand(-1, width),
        src[:, 1:],
        {"min": "amin", "max": "amax"}.get(reduce, reduce),
        include_self=False,
    )
    misaligned = src.to(gpu, torch.float32)[:, 1:]
    actual = fastsparse.scatter(misaligned, index.to(gpu), 0, None, NUM_ROWS, reduce)
    assert_close(actual.cpu(), expected.float())


@pytest.mark.parametrize("width", [1, 8])
def test_softmax_and_its_gradient(gpu, width):
    index = skewed_rows()
    src = torch.randn(len(index), width, dtype=torch.float64, requires_grad=True)
    grad = torch.randn_like(src)
    expected = torch.cat([group.softmax(0) for group in src.split(index.bincount().tolist())])
    on_gpu = leaf(src, gpu, torch.float32)
    actual = fastsparse.scatter_softmax(on_gpu, index.to(gpu), 0, NUM_ROWS)
    assert_close(actual.cpu(), expected.float())
    assert_close(
        torch.autograd.grad(actual, on_gpu, grad.to(actual))[0].cpu(),
        torch.autograd.grad(expected, src, grad)[0].float(),
    )


def test_diagonal_edits_and_transpose(gpu):
    dense = small_integers(NUM_ROWS, NUM_COLS).float()
    adj = SparseTensor.from_dense(dense.to(gpu))
    assert_rounds_to(adj.t().to_dense(), dense.T)
    assert_rounds_to(adj.get_diag(), dense.diagonal())
    assert_rounds_to(adj.remove_diag().to_dense(), dense.clone().fill_diagonal_(0))
    assert_rounds_to(adj.fill_diag(7).to_dense(), dense.clone().fill_diagonal_(7))


def test_repeats_to_the_bit(gpu, either_scatter):
    index = skewed_rows().flip(0).to(gpu)
    src = torch.randn(len(index), 20, device=gpu)
    first = fastsparse.scatter_sum(src, index, 0, None, NUM_ROWS)
    for _ in range(5):
        assert torch.equal(fastsparse.scatter_sum(src, index, 0, None, NUM_ROWS), first)


def test_attention_and_its_gradients(gpu):
    row = skewed_rows()
    col = torch.randint(NUM_COLS, row.shape)
    inputs = [torch.randn(size, 2, 8).double() for size in (NUM_ROWS, NUM_COLS, NUM_COLS)]
    q, k, v = (leaf(tensor, "cpu", torch.float64) for tensor in inputs)
    scores = ((q[row] * k[col]).sum(2) / 8**0.5).split(row.bincount().tolist())
    weights = torch.cat([group.softmax(0) for group in scores])
    expected = torch.zeros_like(q).index_add(0, row, weights.unsqueeze(2) * v[col])
    adj = SparseTensor(row=row.to(gpu), col=col.to(gpu), sparse_sizes=(NUM_ROWS, NUM_COLS))
    on_gpu = [leaf(tensor, gpu, torch.float32) for tensor in inputs]
    actual = fastsparse.dot_attention(adj, *on_gpu)
    assert_close(
        [actual, *torch.autograd.grad(actual.square().sum(), on_gpu)],
        [expected, *torch.autograd.grad(expected.square().sum(), (q, k, v))],
        rtol=1e-3,
        atol=1e-4,
        check_device=False,
        check_dtype=False,
    )


def test_random_walks_follow_entries(gpu):
    dense = (torch.rand(NUM_COLS, NUM_COLS) < 0.1).fill_diagonal_(True)
    walks = (
        SparseTensor.from_dense(dense.to(gpu))
        .random_walk(torch.arange(NUM_COLS, device=gpu), 6)
        .cpu()
    )
    assert dense[walks[:, :-1], walks[:, 1:]].all()


@pytest.mark.parametrize("sizes", [[5, 0, 70], [2100, 40]], ids=["scan", "tree"])
def test_searches_equal_a_sort_of_all_distances(gpu, sizes):
    batch = torch.repeat_interleave(torch.tensor(sizes))
    x = torch.randint(30, (len(batch), 3)).double()
    distances = torch.cdist(x, x[::9], compute_mode="donot_use_mm_for_euclid_dist").T
    distances[batch[::9, None] != batch] = torch.inf
    ascending, order = distances.sort(stable=True)
    points, batch = x.to(gpu, torch.float32), batch.to(gpu)
    for k in 4, 40:  # heaps in shared and in global memory
        neighbors = fastsparse.knn(points, points[::9], k, batch, batch[::9])[1]
        assert_rounds_to(neighbors, order[:, :k][ascending[:, :k].isfinite()])
    pairs = fastsparse.radius(points, points[::9], 7.5, batch, batch[::9], None)
    assert_rounds_to(pairs, (distances < 7.5).nonzero().T)


@pytest.mark.parametrize("count", [300, 4200], ids=["scan", "buckets"])
def test_farthest_points_repeats_a_scan(gpu, count):
    x = torch.randint(30, (count, 3)).float()
    distances = torch.full([count], torch.inf)
    for sample in fastsparse.fps(x.to(gpu), num_points=12, random_start=False).tolist():
        assert sample == distances.argmax()
        distances = distances.minimum((x - x[sample]).square().sum(1))


def test_periodic_images_of_a_cubic_lattice(gpu):
    cell = torch.eye(3, device=gpu)
    _, shifts = fastsparse.periodic_radius_graph(cell[:1] * 7.25, 2.1, cell)
    steps = torch.cartesian_prod(*[torch.arange(-2, 3)] * 3)
    lengths = steps.square().sum(1)
    assert_rounds_to(shifts, steps[(lengths > 0) & (lengths <= 4)])


def test_a_star_is_matched_once(gpu):
    edges = torch.stack([torch.zeros(300, dtype=torch.int64), torch.arange(1, 301)])
    cluster = fastsparse.graclus_cluster(*torch.cat([edges, edges.flip(0)], 1).to(gpu)).cpu()
    assert cluster[cluster != torch.arange(301)].tolist() == [0]
