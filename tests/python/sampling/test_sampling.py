"""The samplers against plain Python where they take everything, and their distributions."""

import itertools
import math
from collections import Counter

import pytest
import torch
from support import raises_fault, random_entries, script

from fastsparse import SparseTensor
from fastsparse._replaces import samplers as operators

RELATIONS = [("a", "to", "a"), ("a", "to", "b"), ("b", "to", "a")]


def graph_of(rows):
    lengths = torch.tensor([0, *map(len, rows)])
    return lengths.cumsum(0), torch.tensor([node for row in rows for node in row], dtype=torch.long)


def random_graph(num_rows=30, num_cols=30, longest=5):
    lengths = torch.randint(longest + 1, (num_rows,)).tolist()
    return graph_of([torch.randint(num_cols, (length,)).tolist() for length in lengths])


def star(degree):
    return graph_of([range(1, degree + 1)] + [[]] * degree)


def typed_graph():
    sizes = {"a": 12, "b": 9}
    graphs = {"__".join(r): random_graph(sizes[r[2]], sizes[r[0]], 3) for r in RELATIONS}
    return {key: g[0] for key, g in graphs.items()}, {key: g[1] for key, g in graphs.items()}


def entries(rowptr, col, node):
    return [(e, int(col[e])) for e in range(rowptr[node], rowptr[node + 1])]


def lists(tensors):
    return [tensor.tolist() for tensor in tensors]


def triples(*tensors):
    return list(zip(*lists(tensors), strict=True))


def number(nodes, node):
    if node not in nodes:
        nodes.append(node)
    return nodes.index(node)


def induced(rowptr, col, rows, columns):
    """(row, column, entry) of each edge."""
    return [
        (i, columns.index(other), e)
        for i, node in enumerate(rows)
        for e, other in entries(rowptr, col, node)
        if other in columns
    ]


def assert_distribution(draws, weights):
    """Pearson's test, at a level of about one in a million."""
    counts = Counter(draws)
    assert counts.keys() == weights.keys()
    scale = counts.total() / sum(weights.values())
    statistic = sum((counts[key] - w * scale) ** 2 / (w * scale) for key, w in weights.items())
    freedom = len(weights) - 1
    assert statistic < freedom + 5 * math.sqrt(2 * freedom) + 16


def uniform(outcomes):
    return dict.fromkeys(outcomes, 1)


@pytest.fixture(params=[torch.int64, torch.int32], ids=["int64", "strided_int32"])
def as_given(request):
    step = 1 if request.param == torch.int64 else 2
    return lambda *tensors: [t.to(request.param).repeat_interleave(step)[::step] for t in tensors]


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("seeds", [[], [4, 9, 4, 1]])
def test_neighbor_sample_is_a_breadth_first_search(as_given, directed, seeds):
    colptr, row = random_graph()
    nodes, edges, done = list(seeds), [], 0
    for _ in range(2):
        frontier, done = range(done, len(nodes)), len(nodes)
        edges += [
            (i, number(nodes, v), e) for i in frontier for e, v in entries(colptr, row, nodes[i])
        ]
    given = as_given(colptr, row, torch.tensor(seeds))
    node, source, target, edge = operators.neighbor_sample(*given, [-1, 99], False, directed)
    assert node.tolist() == nodes
    assert triples(target, source, edge) == (
        edges if directed else induced(colptr, row, nodes, nodes)
    )


@pytest.mark.parametrize("mode", ["directed", "induced", "temporal"])
def test_hetero_neighbor_sample_is_a_breadth_first_search(mode):
    colptr, row = typed_graph()
    time = {"a": torch.randint(5, (12,))}
    seeds = [3, 7, 5]
    # A node is paired with the seed whose tree it is in.
    nodes = {"a": [(v, v if mode == "temporal" else None) for v in seeds], "b": [], "c": []}
    edges, done = {key: [] for key in colptr}, dict.fromkeys(nodes, 0)
    for _ in range(3):
        frontier = {name: range(done[name], len(nodes[name])) for name in nodes}
        done = {name: len(nodes[name]) for name in nodes}
        for key, (src, _, dst) in zip(colptr, RELATIONS, strict=True):
            for i in frontier[dst]:
                node, root = nodes[dst][i]
                edges[key] += [
                    (i, number(nodes[src], (v, root)), e)
                    for e, v in entries(colptr[key], row[key], node)
                    if root is None or src not in time or time[src][v] <= time["a"][root]
                ]
    nodes = {name: [v for v, _ in pairs] for name, pairs in nodes.items()}
    args = list(nodes), RELATIONS[::-1], colptr, row, {"a": torch.tensor(seeds)}
    fanouts = {key: [-1] * 3 for key in colptr}
    if mode == "temporal":
        out = operators.hetero_temporal_neighbor_sample(*args, fanouts, time, 3, False, True)
    else:
        out = operators.hetero_neighbor_sample(*args, fanouts, 3, False, mode == "directed")
    assert {name: ids.tolist() for name, ids in out[0].items()} == nodes
    for key, (src, _, dst) in zip(colptr, RELATIONS, strict=True):
        if mode == "induced":
            edges[key] = induced(colptr[key], row[key], nodes[dst], nodes[src])
        assert triples(out[2][key], out[1][key], out[3][key]) == edges[key]


@pytest.mark.parametrize("replace", [False, True])
def test_every_choice_of_neighbours_is_equally_likely(replace):
    seeds = torch.zeros(6000, dtype=torch.long)
    if replace:
        orders = itertools.product(range(6), repeat=3)
        expected = Counter(tuple(sorted(order)) for order in orders)
    else:
        expected = uniform(itertools.combinations(range(6), 3))
    for sampler in (
        lambda: operators.neighbor_sample(*star(6), seeds, [3], replace, True),
        lambda: operators.sample_adj(*star(6), seeds, 3, replace),
    ):
        assert_distribution(map(tuple, sampler()[3].view(-1, 3).sort().values.tolist()), expected)


def test_calls_are_independent():
    graph, seed = star(3), torch.tensor([0])
    picks = [int(operators.sample_adj(*graph, seed, 1, False)[3]) for _ in range(1000)]
    pairs = zip(picks[::2], picks[1::2], strict=True)
    assert_distribution(pairs, uniform(itertools.product(range(3), repeat=2)))


@pytest.mark.parametrize("replace", [False, True])
def test_temporal_sampling_chooses_among_the_neighbours_in_time(replace):
    colptr, row = ({"a__to__a": part} for part in star(6))

    def edges(time):
        return operators.hetero_temporal_neighbor_sample(
            ["a"], RELATIONS[:1], colptr, row, {"a": torch.zeros(2000, dtype=torch.long)},
            {"a__to__a": [2]}, {"a": torch.tensor(time)}, 1, replace, True,
        )[3]["a__to__a"].tolist()  # fmt: skip

    picked = edges([5, 9, 5, 0, 6, -1, 7])
    assert len(picked) == 4000
    assert_distribution(picked, uniform([1, 2, 4]))
    assert edges([0, 1, 1, 1, 1, 1, 1]) == []


def sample_hub(times, deadlines, fanout, replace):
    """For each deadline, the entries that a seed of that time draws from one row of `times`."""
    degree, count = len(times), len(deadlines)
    # Each seed leads to the hub, which is node 0.
    colptr, row = graph_of([range(1, degree + 1)] + [[]] * degree + [[0]] * count)
    _, _, target, entry = operators.hetero_temporal_neighbor_sample(
        ["a"], RELATIONS[:1], {"a__to__a": colptr}, {"a__to__a": row},
        {"a": degree + 1 + torch.arange(count)}, {"a__to__a": [1, fanout]},
        {"a": torch.tensor([-1, *times, *deadlines])}, 2, replace, True,
    )  # fmt: skip
    drawn = [[] for _ in deadlines]
    for hub, picked in triples(target["a__to__a"][count:], entry["a__to__a"][count:]):
        drawn[hub - count].append(picked)
    return drawn


@pytest.mark.parametrize("replace", [False, True])
def test_temporal_sampling_of_a_hub_is_uniform_however_many_are_in_time(replace):
    times, deadlines = torch.randperm(300).tolist(), [3, 9, 149] * 2000
    drawn = sample_hub(times, deadlines, 2, replace)
    assert all(len(picks if replace else set(picks)) == 2 for picks in drawn)
    for i, deadline in enumerate(deadlines[:3]):
        in_time = [entry for entry, time in enumerate(times) if time <= deadline]
        assert_distribution(itertools.chain(*drawn[i::3]), uniform(in_time))
    few = sorted(entry for entry, time in enumerate(times) if time <= 3)
    pairs = itertools.product(few, repeat=2) if replace else itertools.combinations(few, 2)
    expected = Counter(tuple(sorted(pair)) for pair in pairs)
    assert_distribution((tuple(sorted(picks)) for picks in drawn[::3]), expected)


@pytest.mark.parametrize(("fanout", "deadlines"), [(-1, [500, -1, 7, 7, 99]), (9, [3, -1, 0, 2])])
def test_temporal_sampling_takes_all_of_a_hub_in_the_order_of_its_row(fanout, deadlines):
    times = (torch.randperm(600) // 2).tolist()
    expected = [[e for e, time in enumerate(times) if time <= latest] for latest in deadlines]
    assert sample_hub(times, deadlines, fanout, False) == expected


def test_hgt_sample_draws_by_squared_budget():
    graph = graph_of([[2], [2, 3, 4, 0], [], [], []])
    colptr, row = ({"a__to__a": part} for part in graph)
    args = colptr, row, {"a": torch.tensor([0, 1])}, {"a": [2]}, 1
    draws = [tuple(operators.hgt_sample(*args)[0]["a"][2:].tolist()) for _ in range(2500)]
    rate = {2: 25, 3: 1, 4: 1}
    orders = itertools.permutations(rate, 2)
    assert_distribution(draws, {(u, v): rate[u] * rate[v] / (27 - rate[u]) for u, v in orders})


def test_hgt_sample_respects_counts_and_returns_the_edges_between_its_nodes():
    colptr, row = typed_graph()
    counts = {"a": [2, 1], "b": [0, 3], "c": [4, 4]}
    node, source, target, edge = operators.hgt_sample(
        colptr, row, {"a": torch.arange(5)}, counts, 2
    )
    nodes = {name: ids.tolist() for name, ids in node.items()}
    assert {name: len(set(ids)) for name, ids in nodes.items()} == {"a": 8, "b": 3}
    assert nodes["a"][:5] == list(range(5))
    for key, (src, _, dst) in zip(colptr, RELATIONS, strict=True):
        expected = induced(colptr[key], row[key], nodes[dst], nodes[src])
        assert triples(target[key], source[key], edge[key]) == expected


def test_ego_networks_are_the_subgraphs_around_each_seed(as_given):
    rowptr, col = random_graph()
    seeds, nodes, edges, pointers, roots = [4, 9, 4], [], [], [0], []
    for seed in seeds:
        reached = {seed}
        for _ in range(2):
            reached |= {v for node in reached for _, v in entries(rowptr, col, node)}
        block, offset = sorted(reached), len(nodes)
        edges += [(i + offset, j + offset, e) for i, j, e in induced(rowptr, col, block, block)]
        roots.append(offset + block.index(seed))
        nodes += block
        pointers.append(len(nodes))
    for fanout, replace in [(-1, False), (5, True)]:
        given = as_given(rowptr, col, torch.tensor(seeds))
        out = operators.ego_k_hop_sample_adj(*given, 2, fanout, replace)
        assert triples(torch.repeat_interleave(out[0].diff()), out[1], out[3]) == edges
        assert lists([out[2], out[4], out[5]]) == [nodes, pointers, roots]


def test_ego_networks_are_uniform():
    seeds = torch.zeros(2000, dtype=torch.long)
    nodes = operators.ego_k_hop_sample_adj(*star(5), seeds, 2, 2, False)[2].view(-1, 3)
    expected = uniform(itertools.combinations(range(1, 6), 2))
    assert_distribution(map(tuple, nodes[:, 1:].tolist()), expected)


@pytest.mark.parametrize("longest", [5, 80])
def test_sample_adj_keeps_rows_sorted_and_values_differentiable(longest):
    rowptr, col = random_graph(20, 200, longest)
    value = torch.rand(col.numel(), requires_grad=True)
    adj = SparseTensor(rowptr=rowptr, col=col, value=value, sparse_sizes=(20, 200)).coalesce()
    subset = torch.tensor([7, 2, 19, 0])
    sample, n_id = adj.sample_adj(subset, -1, False)
    assert sample.is_coalesced()
    assert n_id[:4].equal(subset)
    assert n_id.unique().numel() == n_id.numel()
    assert sample.requires_grad()
    assert sample.to_dense().equal(adj.to_dense()[subset][:, n_id])
    degree = adj.storage.rowcount()[subset]
    assert adj.sample_adj(subset, 3, False)[0].storage.rowcount().equal(degree.clamp(max=3))
    assert adj.sample_adj(subset, 3, True)[0].storage.rowcount().equal(3 * (degree > 0))


def test_saint_subgraph(as_given):
    adj = random_entries(30, 30, 200, unique=True).sparse()
    idx = torch.randperm(30)[:12]
    sample, e_id = adj.saint_subgraph(idx)
    assert sample.to_dense().equal(adj.to_dense()[idx][:, idx])
    rowptr, col, _ = adj.csr()
    out = operators.saint_subgraph(*as_given(idx, rowptr, adj.storage.row(), col))
    assert triples(*out) == induced(rowptr, col, idx.tolist(), idx.tolist())
    assert sample.is_coalesced()
    assert sorted(zip(*(part.tolist() for part in out), strict=True)) == list(
        zip(*(part.tolist() for part in (*sample.coo()[:2], e_id)), strict=True)
    )


def test_relabel(as_given):
    rowptr, col = graph_of([[4, 1], [0, 5, 4], [], [2], [], []])
    rowptr, col, idx = as_given(rowptr, col, torch.tensor([1, 3]))
    assert lists(operators.relabel(col, idx)) == [[2, 0, 3, 4, 2, 5], [1, 3, 4, 0, 5, 2]]
    out = operators.relabel_one_hop(rowptr, col, torch.arange(6.0), idx, True)
    assert lists(out) == [[0, 3, 4], [2, 3, 4, 5], [2, 3, 4, 5], [1, 3, 0, 5, 4, 2]]
    out = operators.relabel_one_hop(rowptr, col, None, idx, False)
    assert (out[0].tolist(), out[2]) == ([0, 3, 4, 4, 4, 4, 4], None)


def test_random_walk_takes_uniform_independent_steps(device, as_given):
    rows = [[1, 2, 3], [0, 2], [], [3, 0, 0]]
    given = as_given(*graph_of(rows), torch.zeros(6000))
    walks = operators.random_walk(*(part.to(device) for part in given), 3)
    expected = {(0,): 1.0}
    for _ in range(3):
        longer = Counter()
        for walk, chance in expected.items():
            choices = rows[walk[-1]] or [walk[-1]]
            for node in choices:
                longer[(*walk, node)] += chance / len(choices)
        expected = longer
    assert_distribution(map(tuple, walks.tolist()), expected)


def test_sample_draws_from_each_row(device):
    rowptr, col = (part.to(device) for part in graph_of([[7, 8, 9], [], [5]]))
    adj = SparseTensor(rowptr=rowptr, col=col)
    first, empty, last = adj.sample(900, None).tolist()
    assert_distribution(first, uniform([7, 8, 9]))
    assert (set(empty), set(last)) == ({1}, {5})
    for subset in (torch.tensor([2]), torch.tensor([False, False, True])):
        assert adj.sample(2, subset).tolist() == [[5, 5]]
    assert adj.sample(0, None).shape == (3, 0)


def _typed(rowptr, col, seeds):
    return {"a__to__a": rowptr}, {"a__to__a": col}, {"a": seeds}


SAMPLERS = {
    "neighbor_sample": lambda *g: operators.neighbor_sample(*g, [2, 2], False, True)[0],
    "hetero": lambda *g: operators.hetero_neighbor_sample(
        ["a"], RELATIONS[:1], *_typed(*g), {"a__to__a": [2, 2]}, 2, False, True
    )[0]["a"],
    "hgt_sample": lambda *g: operators.hgt_sample(*_typed(*g), {"a": [3, 3]}, 2)[0]["a"],
    "sample_adj": lambda *g: operators.sample_adj(*g, 2, False)[2],
    "ego": lambda *g: operators.ego_k_hop_sample_adj(*g, 2, 2, False)[2],
    "random_walk": lambda *g: operators.random_walk(*g, 2),
}


def sample_with_all(graph):
    return [sampler(*graph, torch.arange(20)).tolist() for sampler in SAMPLERS.values()]


def test_manual_seed_reproduces_every_sampler():
    graph = random_graph(200, 200, 20)
    results = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        results.append(sample_with_all(graph))
    assert results[0] == results[1]
    assert all(a != b for a, b in zip(results[0], results[2], strict=True))


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_forked_workers_draw_different_but_reproducible_samples():
    graph = random_graph(200, 200, 20)
    operators.random_walk(*graph, torch.zeros(50000, dtype=torch.long), 4)  # starts the threads
    loader = torch.utils.data.DataLoader(
        range(2),
        num_workers=2,
        collate_fn=lambda _: sample_with_all(graph),
        multiprocessing_context="fork",
        timeout=120,
    )
    epochs = []
    for _ in range(2):
        torch.manual_seed(1)
        epochs.append(list(loader))
    assert epochs[0] == epochs[1]
    assert all(a != b for a, b in zip(*epochs[0], strict=True))


@pytest.mark.parametrize("name", SAMPLERS)
def test_bad_indices_are_named(name):
    def sample(rowptr=(0, 1, 2), col=(1, 0), seeds=(0,)):
        SAMPLERS[name](*map(torch.tensor, (rowptr, col, seeds)))

    with raises_fault(IndexError, r"\[1\] is 2, outside the valid range \[0, 1\]"):
        sample(seeds=(0, 2))
    with raises_fault(IndexError, r"(col|row)\[0\] is -1"):
        sample(col=(-1, 0))
    with raises_fault(ValueError, r"ptr\[1\] is 7"):
        sample(rowptr=(0, 7, 2))
    with pytest.raises(ValueError, match="must be int32 or int64"):
        sample(seeds=(0.0,))


def test_bad_descriptions_are_named():
    colptr, row = typed_graph()
    args = ["a", "b"], RELATIONS, colptr, row, {"a": torch.tensor([0])}
    fanouts = {key: [1] for key in colptr}
    with pytest.raises(ValueError, match="counts for 1 hops, but there are 2"):
        operators.hetero_neighbor_sample(*args, fanouts, 2, False, True)
    with pytest.raises(ValueError, match="'b' is not among the node types"):
        operators.hetero_neighbor_sample(["a"], *args[1:], fanouts, 1, False, True)
    with pytest.raises(ValueError, match="node_time has no 'a'"):
        operators.hetero_temporal_neighbor_sample(*args, fanouts, {}, 1, False, True)
    with pytest.raises(ValueError, match="must be directed"):
        operators.hetero_temporal_neighbor_sample(
            *args, fanouts, {"a": torch.arange(12)}, 1, False, False
        )
    with pytest.raises(ValueError, match="runs on the CPU"):
        operators.sample_adj(*star(2), torch.zeros(1, device="meta"), 1, False)


def sample_in_turn(adj: SparseTensor, nodes: torch.Tensor) -> torch.Tensor:
    nodes = adj.sample_adj(nodes, 2, False)[1]
    nodes = adj.random_walk(adj.sample(2, nodes).flatten(), 2)
    return adj.saint_subgraph(nodes.flatten())[1]


def test_scripts():
    adj, results = random_entries(30, 30, 200).sparse(), []
    for function in (script(sample_in_turn), sample_in_turn):
        torch.manual_seed(1)
        results.append(function(adj, torch.arange(3)))
    assert torch.equal(*results)
