"""pyg-lib's neighbour samplers, against a serial reference and their exact distributions."""

import itertools
import math
from collections import Counter

import pytest
import torch
from scipy.stats import chisquare

from fastsparse._replaces.pyg_samplers import hetero_neighbor_sample, neighbor_sample

T = torch.tensor
RELATIONS = [("a", "x", "b"), ("b", "y", "a"), ("b", "z", "b"), ("c", "w", "a")]
SIZES = {"a": 9, "b": 14, "c": 3}


def random_matrix(num_rows, num_cols, longest=6):
    """Columns ascend, and so does any time that ascends with them."""
    lengths = torch.randint(longest + 1, (num_rows,))
    rows = [torch.randint(num_cols, (length,)).sort().values for length in lengths]
    return torch.cat([T([0]), lengths.cumsum(0)]), torch.cat(rows)


def reference(matrices, seeds, fanouts, time_of, deadlines, disjoint):
    """Takes the last `fanout` entries that are in time. Nodes are pairs of a tree and an id."""
    trees = itertools.count() if disjoint else itertools.repeat(0)
    nodes = {name: [] for name in SIZES}
    for name, ids in seeds.items():
        nodes[name] += [(next(trees), node) for node in ids.tolist()]
    edges, edge_counts = ({relation: [] for relation in matrices} for _ in range(2))
    node_counts = {name: [len(nodes[name])] for name in SIZES}
    for fanout in fanouts:
        for relation, (rowptr, col) in matrices.items():
            source, _, target = relation
            end, before = sum(node_counts[source]), len(edges[relation])
            for row in range(end - node_counts[source][-1], end):
                tree, node = nodes[source][row]
                entries = range(rowptr[node], rowptr[node + 1])
                entries = [e for e in entries if time_of(relation, e) <= deadlines[tree]]
                for entry in entries if fanout < 0 else entries[-fanout:]:
                    if (key := (tree, int(col[entry]))) not in nodes[target]:
                        nodes[target].append(key)
                    edges[relation].append([row, nodes[target].index(key), entry])
            edge_counts[relation].append(len(edges[relation]) - before)
        for name, counts in node_counts.items():
            counts.append(len(nodes[name]) - sum(counts))
    return nodes, edges, node_counts, edge_counts


@pytest.mark.parametrize("kind", ["plain", "disjoint", "node time", "edge time", "last"])
@pytest.mark.parametrize("csc", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_typed_samples_equal_a_serial_reference(kind, csc, seed):
    torch.manual_seed(seed)
    matrices = {each: random_matrix(SIZES[each[0]], SIZES[each[2]]) for each in RELATIONS}
    seeds, fanouts = {"b": T([3, 13, 3]), "a": T([5])}, [2, 1, -1] if kind == "last" else [-1] * 3
    options, deadlines = {"disjoint": kind != "plain", "csc": csc}, [1, 6, 1, 2]

    def named(relation):
        return relation[::-1] if csc else relation

    def time_of(relation, entry):  # nothing that leads to "a" has a time
        is_timed = kind not in ("plain", "disjoint") and relation[2] == "b"
        return matrices[relation][1][entry] // 2 if is_timed else 0

    if kind == "node time":
        options["node_time_dict"] = {"b": torch.arange(14) // 2, "a": torch.zeros(9).long()}
        deadlines[3] = 0
    elif kind in ("edge time", "last"):
        times = {named(each): col // 2 for each, (_, col) in matrices.items() if each[2] == "b"}
        options |= {"edge_time_dict": times, "seed_time_dict": {"b": T([1, 6, 1]), "a": T([2])}}
    if kind == "last":
        options["temporal_strategy"] = "last"
        times |= {named(each): 0 * col for each, (_, col) in matrices.items() if each[2] == "a"}

    dtype = torch.int32 if seed == 1 else torch.int64
    parts = ({named(each): pair[i].to(dtype) for each, pair in matrices.items()} for i in (0, 1))
    row, col, nodes, entries, node_counts, edge_counts = hetero_neighbor_sample(
        *parts, seeds, {named(each): fanouts for each in RELATIONS}, **options
    )
    expected = reference(matrices, seeds, fanouts, time_of, deadlines, options["disjoint"])
    for name, keys in expected[0].items():
        assert nodes[name].tolist() == [list(key) if kind != "plain" else key[1] for key in keys]
    for relation, edges in expected[1].items():
        ends = (col, row) if csc else (row, col)
        assert torch.stack([x[named(relation)] for x in (*ends, entries)], 1).tolist() == edges
        assert edge_counts[named(relation)] == expected[3][relation]
    assert node_counts == expected[2]


def chance_of(picks, weights, replace):
    """Of that sequence. Where no weight is left, the remaining entries are alike."""
    chance, left = 1.0, dict(enumerate(weights))
    for pick in picks:
        total = sum(left.values())
        chance *= left[pick] / total if total else 1 / len(left)
        if not replace:
            del left[pick]
    return chance


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize(
    ("weights", "given"),
    [
        ([1] * 6, None),
        ([1] * 4, "node_time"),
        ([1] * 4, "edge_time"),
        ([1, 2, 0, 3, 4, 0.5], "edge_weight"),
        ([1e4, 1, 2, 3, 1], "edge_weight"),  # few draws miss the first
        ([0, 5, 0, 0, 0], "edge_weight"),
        ([0] * 4, "edge_weight"),
    ],
)
def test_distributions_pass_chi_square(weights, given, replace):
    num_seeds, degree = 30_000, len(weights) if given == "edge_weight" else 6
    options = {given: T(weights).float() if given == "edge_weight" else torch.arange(6)}
    if given in ("node_time", "edge_time"):
        options["seed_time"] = torch.full([num_seeds], 3)
    rowptr, seeds = T([0] + [degree] * 6), torch.zeros(num_seeds).long()
    entries = neighbor_sample(
        *(rowptr, torch.arange(degree), seeds, [3]),
        **(options if given else {}) | {"replace": replace, "disjoint": True},
    )[3]
    seen = Counter(map(tuple, entries.view(-1, 3).sort().values.tolist()))

    positions, chances = range(len(weights)), Counter()
    for picks in (
        itertools.product(positions, repeat=3) if replace else itertools.permutations(positions, 3)
    ):
        chances[tuple(sorted(picks))] += chance_of(picks, weights, replace)
    assert all(chances[picks] > 0 for picks in seen)
    common = [picks for picks, chance in chances.items() if chance * num_seeds >= 5]
    if len(common) > 1:
        scale = sum(seen[picks] for picks in common) / math.fsum(chances[each] for each in common)
        assert abs(scale - num_seeds) < 20
        assert (
            chisquare(*zip(*((seen[x], chances[x] * scale) for x in common), strict=True)).pvalue
            > 1e-4
        )


@pytest.mark.parametrize("kind", ["plain", "weighted", "temporal"])
def test_the_seed_decides_a_sample_whatever_the_threads(kind, restore_threads):
    rowptr, col = random_matrix(3000, 3000, 30)
    options = {
        "plain": {},
        "weighted": {"edge_weight": torch.rand(len(col), dtype=torch.float16)},
        "temporal": {"node_time": torch.arange(3000), "disjoint": True},
    }[kind]
    samples = []
    for threads, seed in (1, 1), (3, 1), (3, 2):
        torch.set_num_threads(threads)
        torch.manual_seed(seed)
        samples.append(neighbor_sample(rowptr, col, torch.arange(2500), [4, 3], **options))
    torch.testing.assert_close(samples[0], samples[1])
    assert not torch.equal(samples[0][3], samples[2][3])


def test_no_seeds_and_no_hops():
    rowptr, col = T([0, 1, 2]), T([1, 0])
    sample = neighbor_sample(rowptr, col, col[:0], [2, 2], col, disjoint=True, return_edge_id=False)
    assert (sample[2].shape, *sample[3:]) == ((0, 2), None, [0, 0, 0], [0, 0])
    assert neighbor_sample(rowptr, col, col, [])[4:] == ([2], [])


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"seed": T([3])}, IndexError, r"\[0\] is 3"),
        ({"col": T([0, 1, -1])}, IndexError, r"\[2\] is -1"),
        ({"col": T([0, 9, 1]), "node_time": T([0, 0, 0])}, IndexError, r"\[1\] is 9"),
        ({"rowptr": T([0, 4, 3, 3])}, ValueError, r"\[1\] is 4"),
        ({"edge_weight": T([1.0, -1.0, 1.0])}, ValueError, r"edge_weight\[1\] must be finite"),
        ({"edge_weight": T([1.0, 1.0, torch.nan])}, ValueError, r"edge_weight\[2\] must be"),
        ({"edge_weight": T([1.0])}, ValueError, "one weight for each of the 3 edges"),
        ({"node_time": T([1])}, ValueError, "one time for each of the 3 nodes"),
        ({"node_time": T([1.0, 2.0, 3.0])}, (TypeError, ValueError), "node_time"),
        ({"node_time": T([1, 2, 3]), "disjoint": False}, ValueError, "needs disjoint"),
        ({"node_time": T([1, 2, 3]), "edge_time": T([1, 2, 3])}, ValueError, "not both"),
        ({"edge_time": T([1, 2, 3])}, ValueError, "no seed_time"),
        ({"edge_time": T([3, 2, 1]), "seed_time": T([1])}, ValueError, "sorted by time"),
        ({"edge_time": T([1, 2, 3]), "seed_time": T([1, 1])}, ValueError, "each of the 1 seeds"),
        ({"temporal_strategy": "first"}, ValueError, "'uniform' or 'last'"),
        ({"directed": False}, ValueError, "directed=False"),
        ({"num_neighbors": [1 << 60], "replace": True}, torch.OutOfMemoryError, "memory"),
    ],
)
def test_bad_arguments(changes, error, message):
    arguments = {"rowptr": T([0, 3, 3, 3]), "col": T([0, 1, 2]), "seed": T([0])}
    with pytest.raises(error, match=message):
        neighbor_sample(**arguments | {"num_neighbors": [3], "disjoint": True} | changes)
