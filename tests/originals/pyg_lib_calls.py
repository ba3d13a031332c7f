"""Calls of the functions that pyg-lib has had since 0.4. The samplers take every neighbour."""

import itertools

import torch
from inputs import DTYPES, indices, numbers, uniform, variations

T = torch.tensor


def ops_calls():
    ptr = T([0, 2, 2, 6])
    sides = {"left": numbers((4, 3)), "right": numbers((5, 3))}
    sides |= {"left_index": indices(4, (7,)), "right_index": indices(5, (7,))}
    product = {"inputs": numbers((6, 3)), "other": numbers((3, 3, 2)), "bias": numbers((3, 2))}
    for name, call in [
        ("segment_matmul", product | {"ptr": ptr}),
        ("softmax_csr", {"src": uniform((6, 3)), "ptr": ptr, "dim": 0}),
        ("index_sort", {"inputs": uniform((9,)).argsort(), "max_value": 9}),
        *((f"sampled_{op}", sides) for op in ("add", "sub", "mul", "div")),
    ]:
        yield from variations(f"ops.{name}", **call)
        reals = [key for key, arg in call.items() if getattr(arg, "dtype", None) == torch.float32]
        for dtype in DTYPES:
            yield f"ops.{name}", (), call | {key: call[key].to(dtype) for key in reals}
    for left, right in itertools.product([None, (5,), (0,)], repeat=2):
        given = {
            "left_index": left and indices(5, left),
            "right_index": right and indices(5, right),
        }
        for width in 0, 1, 3:
            operands = {side: numbers((5, width)).requires_grad_() for side in ("left", "right")}
            yield "ops.sampled_mul", (), operands | given
    for bounds, width in itertools.product([[0, 6], [0, 0, 6, 6], [0, 0], [0, 1, 2]], [0, 1, 3]):
        inputs, other = numbers((bounds[-1], width)), numbers((len(bounds) - 1, width, 2))
        yield "ops.segment_matmul", (), {"inputs": inputs, "ptr": T(bounds), "other": other}
    for bias in [(3,), (3, 1), (4, 2)]:
        yield "ops.segment_matmul", (), product | {"ptr": ptr, "bias": numbers(bias)}
    for shape, dim in itertools.product([(6,), (6, 6), (6, 6, 6), (6, 0)], [0, 1, -1]):
        yield (
            "ops.softmax_csr",
            (),
            {"src": uniform(shape).requires_grad_(), "ptr": ptr, "dim": dim},
        )
    for size, bound in [(0, 1), (1, 1), (40_000, 50), (40_000, 1 << 40)]:
        yield "ops.index_sort", (), {"inputs": indices(bound, (size,))}
    for dtype, rows, form in itertools.product(DTYPES, [[], [3], [0, 4, 1]], [list, tuple]):
        shapes = [(n, n + 1) for n in rows], [(n + 1, 2) for n in rows], [(2,) for _ in rows]
        operands = [form(numbers(shape, dtype) for shape in each) for each in shapes]
        yield "ops.grouped_matmul", operands, {}
        yield "ops.grouped_matmul", operands[:2], {}


def sampler_calls():
    rowptr, col = T([0, 2, 5, 5, 8, 9, 10]), T([1, 3, 0, 2, 4, 1, 3, 5, 0, 5])
    graph, seed = {"rowptr": rowptr, "col": col}, T([3, 0])
    node_time, edge_time = torch.arange(6), torch.arange(10)
    successors = {"rowptr": T([0, 1, 2, 3, 3]), "col": T([1, 0, 3])}
    for name, call in [
        ("subgraph", graph | {"nodes": T([3, 1, 5]), "return_edge_id": True}),
        ("random_walk", successors | {"seed": T([2, 0]), "walk_length": 3, "p": 1.0}),
        ("neighbor_sample", graph | {"seed": seed, "num_neighbors": [-1, 3], "csc": True}),
    ]:
        yield from variations(f"sampler.{name}", **call)
        tensors = [key for key, arg in call.items() if isinstance(arg, torch.Tensor)]
        for dtype in DTYPES:
            yield f"sampler.{name}", (), call | {key: call[key].to(dtype) for key in tensors}
    for nodes, with_ids in itertools.product([[], [2], [5], [1, 3, 1], range(6)], [False, True]):
        options = {"nodes": T(nodes).long(), "return_edge_id": with_ids}
        yield "sampler.subgraph", (), graph | options

    limits = [
        {},
        {"node_time": node_time},
        {"node_time": node_time, "seed_time": T([2, 4]), "temporal_strategy": "last"},
        {"edge_time": edge_time, "seed_time": T([6, 3])},
        {"edge_weight": uniform((10,))},
    ]
    for limit in limits[1:]:
        call = graph | {
            "seed": seed,
            "num_neighbors": [3, 3],
            "disjoint": "edge_weight" not in limit,
        }
        yield from variations("sampler.neighbor_sample", **call, **limit)
    forth, back = ("a", "to", "b"), ("b", "to", "a")
    fanouts = [[], [0], [-1], [3, -1, 9], (-1, 0, -1)]
    for limit, fanout, csc, disjoint, with_ids in itertools.product(
        limits, fanouts, *[[False, True]] * 3
    ):
        options = {"csc": csc, "disjoint": disjoint, "return_edge_id": with_ids}
        for seeds in [seed] if limit else [seed, seed[:0], T([1, 1])]:
            call = graph | {"seed": seeds, "num_neighbors": fanout}
            yield "sampler.neighbor_sample", (), call | limit | options
        typed = {}
        for key, arg in (graph | {"seed": seed, "num_neighbors": fanout} | limit).items():
            types = {"seed": "a", "node": "ab", "temp": None}.get(key[:4], [forth, back])
            typed |= {f"{key}_dict": dict.fromkeys(types, arg)} if types else {key: arg}
        yield "sampler.hetero_neighbor_sample", (), typed | options
