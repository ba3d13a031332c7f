import random
import re
import sys
from functools import partial

import pytest
import torch
from cloud_support import assert_equal, batch_of, lattice_points, scanned_pairs, squared_distances
from support import raises_fault, run_python

import fastsparse
from fastsparse import knn, knn_graph, nearest, radius, radius_graph

T = torch.tensor


@pytest.mark.parametrize("seed", range(8))
def test_random_batches_equal_a_scan(device, seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    width, k, r = draw.choice([1, 2, 3, 5, 33]), draw.choice([1, 4, 40]), draw.choice([0, 5, 90])
    batch_x, batch_y = (batch_of(draw.choices([0, 1, 7, 16, 45], k=n)) for n in (5, 4))
    x, y = lattice_points(len(batch_x), width, 9), lattice_points(len(batch_y), width, 9)
    dtype = draw.choice([torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int32])
    own_x, own_y = x.to(device, dtype), y.T.to(device, dtype).contiguous().T
    batches = batch_x.to(device, torch.int32), batch_y.to(device)

    assert_equal(knn(own_x, own_y, k, *batches), scanned_pairs(x, y, k, None, batch_x, batch_y))
    assert_equal(radius(own_x, own_y, r, *batches, k), scanned_pairs(x, y, k, r, batch_x, batch_y))
    for loop in False, True:
        expected = scanned_pairs(x, x, k, None, batch_x, batch_x, not loop)
        assert_equal(knn_graph(own_x, k, batches[0], loop), expected.flip(0))
        expected = scanned_pairs(x, x, k, r, batch_x, batch_x, not loop)
        assert_equal(radius_graph(own_x, r, batches[0], loop, k, "target_to_source"), expected)


def uneven_cloud(kind, count):
    x = torch.randn(count, 3, dtype=torch.float64)
    if kind == "surface":
        return x / x.norm(dim=1, keepdim=True)
    if kind == "clumps":
        clump = torch.randint(6, (count,))
        return x * 10.0 ** -clump[:, None] + 3 * torch.randn(6, 3)[clump]
    return x * T([1, 1e-9, 1e-9]) + 1e4


@pytest.mark.parametrize("kind", ["surface", "clumps", "far line"])
@pytest.mark.parametrize("threads", [1, 3])
def test_trees_over_uneven_clouds(kind, threads, restore_threads):
    torch.set_num_threads(threads)
    x, y = uneven_cloud(kind, 1500), uneven_cloud(kind, 300)
    assert_equal(knn_graph(x, 12).flip(0), scanned_pairs(x, x, 12, skips_own=True))
    assert_equal(knn(x, y, 130), scanned_pairs(x, y, 130))
    assert_equal(radius(x, x, 0.2), scanned_pairs(x, x, 32, 0.2))
    assert_equal(radius(x, y, 0.5, max_num_neighbors=None), scanned_pairs(x, y, None, 0.5))


@pytest.mark.parametrize("width", [12, 40])
def test_wide_points_of_which_some_lie_in_a_plane(width):
    """The search changes between the tree and a scan, and both must give the same order."""
    plane = torch.randint(25, (1400, 2)) @ torch.randint(-2, 3, (2, width)) + 100
    x = torch.cat([plane, torch.randint(-4, 5, (2800, width))])[torch.randperm(4200)].float()
    r = (5 * width + 0.5) ** 0.5
    # Every query is searched, and the first are compared.
    for pairs, expected in [
        (knn(x, x, 9), scanned_pairs(x, x[:200], 9)),
        (radius(x, x, r, max_num_neighbors=None), scanned_pairs(x, x[:200], None, r)),
    ]:
        assert_equal(pairs[:, pairs[0] < 200], expected)
        assert len(pairs[0].unique()) == len(x)


@pytest.mark.parametrize("num_queries", [40, 100], ids=["scan", "tree"])
@pytest.mark.parametrize("cap", [None, 1024, 1025, 4500])
def test_lists_that_outgrow_their_arrays(num_queries, cap):
    """The arrays first hold 1,024 neighbours, and then 4,096."""
    sizes = T([3, 1023, 1024, 1025, 2, 4096, 5000])
    x = (10 * torch.arange(7.0)).repeat_interleave(sizes)[torch.randperm(int(sizes.sum())), None]
    y = (10 * (torch.arange(num_queries) % 7)).float()[:, None]
    assert_equal(radius(x, y, 1.0, max_num_neighbors=cap), scanned_pairs(x, y, cap, 1.0))


@pytest.mark.parametrize("width", [3, 64])
def test_float32_loses_no_digits_far_from_the_origin(width):
    x = torch.randn(600, width) + 1000
    distances = squared_distances(x, x)
    query, neighbor = knn(x, x, 8)
    expected = distances.topk(8, largest=False).values.flatten()
    torch.testing.assert_close(distances[query, neighbor], expected, rtol=1e-5, atol=0)


def test_distances_that_overflow_still_give_k(device):
    x = T([[0.0], [3e38], [-3e38]], device=device)
    assert knn(x, x[1:2], 3).tolist() == [[0, 0, 0], [1, 0, 2]]


def test_many_equal_points_and_an_outlier():
    """A quadratic search of these would not end in the tests' time."""
    x = torch.zeros(300_000, 3)
    x[-1] = 1e30
    neighbors = knn_graph(x, 3)[0].view(-1, 3)
    assert neighbors[:3].tolist() == [[1, 2, 3], [0, 2, 3], [0, 1, 3]]
    assert (neighbors[3:] == T([0, 1, 2])).all()
    assert_equal(radius_graph(x, 1.0, max_num_neighbors=3)[0], neighbors[:-1].flatten())


def test_cosine(device):
    x, y = torch.randn(50, 6, dtype=torch.float64), torch.randn(9, 6, dtype=torch.float64)
    x[3], x[4] = 0, 1e200 * x[4]
    unit = x / x.abs().amax(1, keepdim=True).clamp(min=1e-300)
    similarity = torch.cosine_similarity(y[:, None], unit, 2)
    actual = knn(x.to(device), y.to(device), 50, cosine=True)
    assert_equal(actual[1].view(9, 50), similarity.argsort(descending=True))


def test_nearest(device):
    batch_x, batch_y = batch_of([9, 0, 30]), batch_of([4, 2, 20])
    x, y = lattice_points(39, 2, 3), lattice_points(26, 2, 3)
    actual = nearest(*(each.to(device) for each in (x, y, batch_x, batch_y)))
    assert_equal(actual, scanned_pairs(y, x, 1, None, batch_y, batch_x)[1])
    with pytest.raises(ValueError, match="2 rows of x lie in an example for which y has no point"):
        nearest(*(each.to(device) for each in (y, x, batch_y, batch_x)))


def test_empty_sides_and_vectors(device):
    x, empty = T([0.0, 1.0, 3.0], device=device), torch.empty(0, device=device)
    assert knn(x, x[2:], 2).tolist() == [[0, 0], [2, 1]]
    for pairs in (
        knn(x, empty, 2),
        knn(empty, x.view(1, 3), 2),
        knn(x, x, 0),
        knn_graph(x[:1], 2),
        radius_graph(empty, 1.0, empty.long()),
    ):
        assert pairs.shape == (2, 0)


def test_matrices_hold_the_graphs_in_order(device):
    x, batch = lattice_points(60, 2).to(device), batch_of([25, 35]).to(device)
    for adj, (col, row) in [
        (fastsparse.knn_adj(x, None, 5, batch), knn_graph(x, 5, batch)),
        (fastsparse.knn_adj(x, x[:9], 5, cosine=True), knn(x, x[:9], 5, cosine=True).flip(0)),
        (fastsparse.radius_adj(x, None, 9.0, batch), radius_graph(x, 9.0, batch)),
    ]:
        expected = fastsparse.SparseTensor(row=row, col=col, sparse_sizes=adj.sparse_sizes())
        assert adj.size(1) == 60
        assert adj == expected
        assert_equal(adj.csr()[0], expected.csr()[0])


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_coordinate_that_is_not_finite(device, bad):
    x = torch.randn(40, 3)
    x[17, 1] = bad
    x = x.to(device)
    for call in (
        lambda: knn_graph(x, 3),
        lambda: knn_graph(x, 3, cosine=True),
        lambda: radius(x[:9], x, 1.0),
        lambda: nearest(x, x[:9]),
        lambda: fastsparse.fps(x),
    ):
        with raises_fault(ValueError, r"(x|y|src)\[17\] holds NaN or an infinity"):
            call()


def calls_with_a_batch(x, batch, r=0.6, **cap):
    cells = torch.eye(3, device=x.device) * T([1.0, 2.0], device=x.device).view(2, 1, 1)
    return [
        lambda: knn(x, x, 2, batch, batch),
        lambda: knn_graph(x, 2, batch),
        lambda: radius(x, x, r, batch, batch, **cap),
        lambda: radius_graph(x, r, batch, **cap),
        lambda: nearest(x, x.flip(0), batch, batch),
        lambda: fastsparse.radius_adj(x, None, r, batch, **cap).csr()[:2],
        lambda: fastsparse.periodic_radius_graph(x, r, cells, batch, **cap),
        lambda: fastsparse.fps(x, batch, random_start=False),
    ]


def assert_same_calls(actual, expected):
    torch.testing.assert_close([call() for call in actual], [call() for call in expected])


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.bfloat16, torch.bool, torch.uint8, torch.int16, torch.int64]
)
def test_a_batch_may_be_a_column_of_any_dtype(device, dtype):
    x, batch = torch.rand(12, 3, device=device), torch.arange(12, device=device) // 7
    table = batch.to(dtype)[:, None].repeat(1, 4)
    for column in table[:, 0], table[:, :1]:
        assert_same_calls(calls_with_a_batch(x, column), calls_with_a_batch(x, batch))


@pytest.mark.parametrize("last", [0.5, torch.nan, torch.inf])
def test_a_batch_must_hold_whole_numbers(device, last):
    for call in calls_with_a_batch(torch.rand(2, 3, device=device), T([0, last], device=device)):
        with pytest.raises(ValueError, match="must hold whole numbers"):
            call()


def test_a_learned_radius_and_a_negative_cap(device):
    x, batch = torch.rand(50, 3, device=device), torch.arange(50, device=device) // 45
    r = torch.nn.Parameter(T([1.25], device=device))
    assert_same_calls(
        calls_with_a_batch(x, batch, r, max_num_neighbors=-1),
        calls_with_a_batch(x, batch, 1.25, max_num_neighbors=10_000),
    )


def test_bad_arguments(device):
    x, unsorted = torch.randn(3, 2, device=device), T([0, 1, 0], device=device)
    for call, message in [
        (lambda: knn_graph(x, 1, unsorted), r"batch\[2\] is 0 after 1"),
        (lambda: radius(x, x, 1.0, unsorted * 0, unsorted), r"batch_y\[2\] is 0 after 1"),
        (lambda: knn_graph(x, 1, unsorted[:2]), "batch has 2 elements, but x has 3 rows"),
        (lambda: radius_graph(x, -1.0), "r is -1"),
        (lambda: radius_graph(x, torch.nan), "r is nan"),
        (lambda: knn_graph(x, -1), "cannot be negative"),
        (lambda: knn(x, x[:, :1], 1), "equally wide"),
        (lambda: knn_graph(x, 1, flow="up"), "flow is 'up'"),
    ]:
        with raises_fault(ValueError, message):
            call()


@pytest.mark.parametrize("given", ["batch_x", "batch_y"])
def test_a_batch_for_one_side_must_be_one_example(device, given):
    x, batch = T([[0.0], [1.0]], device=device), T([0, 1], device=device)
    for search in (
        partial(knn, x, x, 1),
        partial(radius, x, x, 0.5),
        partial(nearest, x, x),
        lambda **batches: fastsparse.knn_adj(x, x, 1, **batches).to_dense(),
        lambda **batches: fastsparse.radius_adj(x, x, 0.5, **batches).to_dense(),
    ):
        assert_equal(search(**{given: 0 * batch}), search())
        with raises_fault(ValueError, rf"{given}\[1\] is 1, but the other side has no batch"):
            search(**{given: batch})


def test_a_batch_y_without_y_is_not_ignored():
    x, batch = T([[0.0], [1.0], [3.0]]), T([0, 1, 1])
    assert fastsparse.knn_adj(x, None, 1, batch, batch).coo()[1].tolist() == [2, 1]
    with pytest.raises(ValueError, match="the other side has no batch"):
        fastsparse.knn_adj(x, None, 1, batch_y=batch)


def test_a_stack_of_clouds_is_refused():
    stack, flat = torch.rand(4, 1, 3), torch.rand(4, 3)
    for name, *arguments in [
        ("knn", stack, flat, 1),
        ("knn", flat, stack, 1),
        ("knn_graph", stack, 1),
        ("knn_adj", stack, None, 1),
        ("radius", flat, stack, 1.0),
        ("radius_graph", stack, 1.0),
        ("radius_adj", stack, flat, 1.0),
        ("nearest", stack, stack),
        ("periodic_radius_graph", stack, 1.0, torch.eye(3)),
        ("periodic_radius_adj", stack, 1.0, torch.eye(3)),
        ("fps", stack),
        ("grid_cluster", stack, torch.ones(3)),
    ]:
        with pytest.raises(ValueError, match=r"has shape \[4, 1, 3\].*stack of clouds"):
            getattr(fastsparse, name)(*arguments)


def test_a_result_past_the_memory_is_refused():
    with pytest.raises(torch.OutOfMemoryError, match="pairs"):
        knn_graph(torch.zeros(3_000_000, 1), 3_000_000)


def test_a_radius_past_the_memory_is_refused_with_the_count():
    x = torch.rand(1_000_000, 3)
    for search, count in [
        (lambda: radius_graph(x, 2.0, max_num_neighbors=None), 1e12),
        (lambda: radius_graph(x, 2.0, max_num_neighbors=500_000), 5e11),
        (lambda: radius_graph(x[:, 0], 0.5, max_num_neighbors=None), 0.75e12),
        (lambda: fastsparse.periodic_radius_graph(x[:100_000], 3.0, torch.eye(3)), 1.13e12),
    ]:
        with pytest.raises(torch.OutOfMemoryError, match=r"about \d+ pairs") as refusal:
            search()
        assert int(re.findall(r"about (\d+)", str(refusal.value))[0]) == pytest.approx(count, 0.1)


UNDER_A_LIMIT = """
import resource, torch, fastsparse
torch.set_num_threads(1)
torch.manual_seed(0)
x = torch.rand(500_000, 3)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (120 << 20),) * 2)
print(fastsparse.radius_graph(x, 0.004, max_num_neighbors=None).size(1))
for cloud, r in (x[:10_000], 2.0), (x, 0.03):
    try:
        fastsparse.radius_graph(cloud, r, max_num_neighbors=None)
    except torch.OutOfMemoryError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_search_under_a_limit_on_memory_needs_room_for_its_result_only():
    count, *refusals = run_python(UNDER_A_LIMIT).splitlines()
    assert int(count) == pytest.approx(500_000**2 * 4 / 3 * torch.pi * 0.004**3, 0.05)
    estimates = [int(re.findall(r"about (\d+) pairs", each)[0]) for each in refusals]
    assert estimates == pytest.approx([1e8, 2.7e7], 0.15)
