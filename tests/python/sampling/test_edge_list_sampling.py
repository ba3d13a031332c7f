"""Biased walks, matchings and samples of edges."""

import inspect

import numpy as np
import pytest
import torch
from cloud_support import assert_equal
from support import raises_fault

from fastsparse import SparseTensor, graclus_cluster, neighbor_sampler, random_walk

T = torch.tensor


def undirected(num_nodes, num_edges):
    """Shuffled, with loops and duplicates."""
    edges = torch.randint(num_nodes, (2, num_edges))
    return torch.cat([edges, edges.flip(0)], 1)[:, torch.randperm(2 * num_edges)]


def assert_drawn_from(counts, probabilities):
    expected = probabilities * counts.sum()
    assert not counts[expected == 0].any()
    assert ((counts - expected).abs() <= 5 * expected.sqrt() + 1).all()


@pytest.mark.parametrize(("p", "q"), [(1, 1), (4, 1), (0.25, 2), (2, 0.25), (1e-9, 1), (1e9, 1e9)])
@pytest.mark.parametrize("form", ["edges", "edges by row", "matrix"])
def test_walks_have_their_exact_distribution(p, q, form):
    row, col = undirected(7, 12)
    counts = torch.zeros(7, 7, dtype=torch.float64).index_put((row, col), T(1.0).double(), True)
    # [previous, current, next]
    bias = torch.where(counts > 0, 1.0, T(1 / q, dtype=torch.float64)).fill_diagonal_(1 / p)
    later = counts * bias[:, None]
    later = (later / later.sum(2, keepdim=True)).nan_to_num()
    first = int(row[0])
    exact = (counts[first] / counts[first].sum())[:, None, None] * later[first, :, :, None] * later

    start = torch.full([100_000], first)
    if form == "matrix":
        walks = random_walk(SparseTensor(row=row, col=col, sparse_sizes=(7, 7)), start, 3, p, q)
    elif form == "edges":
        walks = random_walk(row, col, start, 3, p, q)
    else:
        walks = random_walk(*torch.stack([row, col])[:, row.argsort()], start, 3, p, q, False)
    assert_drawn_from((walks[:, 1:] @ T([49, 7, 1])).bincount(minlength=343), exact.flatten())


def test_walks_name_their_edges_and_follow_the_seed(device):
    edges = torch.randint(20, (2, 30)).unique(dim=1).to(device)
    row, col = edges.flip(1).int()
    start = torch.arange(22, device=device)
    torch.manual_seed(1)
    nodes, taken = random_walk(row, col, start, 5, 0.5, 2, return_edge_indices=True)
    steps, moved = torch.stack([nodes[:, :-1], nodes[:, 1:]]), taken >= 0
    assert_equal(steps[:, moved], edges[:, taken[moved]])
    assert_equal(steps[0, ~moved], steps[1, ~moved])
    assert not torch.isin(steps[0, ~moved], edges[0]).any()
    torch.manual_seed(1)
    assert_equal(random_walk(row, col, start, 5, 0.5, 2), nodes)


@pytest.mark.parametrize("weighted", [False, True])
def test_matchings_are_maximal(device, weighted):
    row, col = undirected(80, 110)
    weight = (row * col % 7 - 1.0) if weighted else None
    arguments = (None if each is None else each.to(device) for each in (row, col, weight))
    cluster = graclus_cluster(*arguments, num_nodes=83).cpu()
    allowed = (row != col) & (True if weight is None else weight >= 0)
    row, col, nodes = row[allowed], col[allowed], torch.arange(83)
    sizes = cluster.bincount()[cluster]
    assert sizes.max() == 2
    assert (cluster <= nodes).all()
    assert_equal(cluster[cluster], cluster)
    assert_equal(row[cluster[row] == cluster[col]].unique(), nodes[sizes == 2])
    assert not ((sizes[row] == 1) & (sizes[col] == 1)).any()


def test_a_node_takes_its_heaviest_neighbour(device):
    nodes = torch.arange(40, device=device)
    row, col = nodes.repeat(2), torch.cat([nodes ^ 2, nodes ^ 1])
    weight = T([2.0, 1.0], device=device).repeat_interleave(40)
    assert_equal(graclus_cluster(row, col, weight), nodes & ~2)


def test_equal_weights_favour_no_edge():
    centres = 4 * torch.arange(3000).repeat_interleave(3)
    leaves = centres + T([1, 2, 3]).repeat(3000)
    cluster = graclus_cluster(centres, leaves, torch.ones(9000)).view(-1, 4)
    assert_drawn_from((cluster[:, 1:] == cluster[:, :1]).sum(0), torch.full([3], 1 / 3))


def test_matchings_follow_the_seed(device):
    row, col = undirected(60, 150).to(device)
    torch.manual_seed(1)
    first, second = graclus_cluster(row, col), graclus_cluster(row, col)
    torch.manual_seed(1)
    assert_equal(graclus_cluster(row, col), first)
    assert not torch.equal(first, second)


@pytest.mark.parametrize(("size", "counts"), [(3, [3, 0, 2]), (0.5, [20, 0, 1]), (1, [40, 0, 2])])
def test_sampled_edges_are_distinct(device, size, counts):
    rowptr = T([0, 2, 2, 42], device=device)
    parts = neighbor_sampler(T([2, 1, 0], device=device), rowptr, size).cpu().split(counts)
    assert [len(part.unique()) for part in parts] == counts
    assert ((parts[0] >= 2) & (parts[0] < 42)).all()
    assert (parts[2] < 2).all()


@pytest.mark.parametrize("count", [2, 30])
def test_sampled_edges_are_uniform(count):
    edges = neighbor_sampler(torch.zeros(20_000, dtype=torch.int64), T([0, 40]), count)
    assert_drawn_from(edges.bincount(minlength=40), torch.full([40], 1 / 40))


def test_a_number_may_be_an_array_without_axes():
    start, rowptr = torch.tensor([0]), torch.tensor([0, 5])
    assert len(neighbor_sampler(start, rowptr, np.array(3))) == 3
    with pytest.raises(TypeError, match="size must be a number"):
        neighbor_sampler(start, rowptr, np.array([3, 4]))


def test_bad_arguments(device):
    good, bad = T([0, 1], device=device), T([1, -1], device=device)
    for call, error, message in [
        (lambda: random_walk(good, good, bad, 2), IndexError, "is -1"),
        (lambda: random_walk(good, good, good, 2, p=0), ValueError, "must be positive"),
        (lambda: random_walk(good, good[:1], good, 2), ValueError, "col has 1"),
        (lambda: graclus_cluster(good, bad), IndexError, "is -1"),
        (lambda: neighbor_sampler(good, good, 2), IndexError, "is 1"),
        (lambda: neighbor_sampler(good, good, -1), ValueError, "size is -1"),
    ]:
        with raises_fault(error, message):
            call()


def test_a_directed_walk_looks_for_the_edge_from_the_previous_node():
    """From 0 over 1, node 2 has an edge from 0, and node 3 has one to it."""
    row, col = T([[0, 0, 1, 1, 3], [1, 2, 2, 3, 0]])
    q = T(1e6, requires_grad=True)
    walks = random_walk(row, col, torch.zeros(100, dtype=torch.long), 2, q=q)
    assert walks[walks[:, 1] == 1, 2].unique().tolist() == [2]


def test_help_shows_the_parameters_of_a_walk():
    assert "src" in inspect.signature(random_walk).parameters
