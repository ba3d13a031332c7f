"""Calls of torch_cluster and torch_spline_conv, on inputs that leave nothing to chance."""

import itertools

import torch
from inputs import DTYPES, indices, numbers, uniform, variations

T = torch.tensor
FLOWS = ["source_to_target", "target_to_source"]


def searches(x, y, batch_x, batch_y):
    """A plain call of each function of points."""
    sides = {"x": x, "y": y, "batch_x": batch_x, "batch_y": batch_y}
    yield "knn", sides | {"k": 3}
    yield "radius", sides | {"r": 30.5, "max_num_neighbors": 32}
    yield "nearest", sides
    yield "knn_graph", {"x": x, "k": 3, "batch": batch_x, "loop": False}
    yield "radius_graph", {"x": x, "r": 30.5, "batch": batch_x, "loop": False}
    yield "fps", {"src": x, "batch": batch_x, "ratio": 0.5, "random_start": False}


def point_calls():
    x, y = 60 * uniform((12, 3)), 60 * uniform((6, 3))
    batch_x, batch_y = T([0] * 8 + [1] * 4), T([0] * 2 + [1] * 4)
    for name, call in searches(x, y, batch_x, batch_y):
        yield from variations(name, **call)
        for options in [
            *({"batch_size": size} for size in (2, 5, T(2), 1, 0)),
            *({"k": k} for k in (0, 1, 8, 200, -1)),
            *({"r": r} for r in (0, 30, -30.5, float("inf"), float("nan"))),
            *({"max_num_neighbors": most} for most in (0, 12, 10**9, -1)),
            *({"ratio": ratio} for ratio in (None, 0.0, 0.01, 1.0, 1, 1.5, T([0.25, 1.0]))),
            *({"ptr": ptr, "batch": None} for ptr in (T([0, 4, 12]), [0, 4, 12], [0, 0, 12])),
            *({"flow": flow, "loop": loop} for flow in FLOWS for loop in (False, True)),
            *({"num_workers": count} for count in (0, 4, -1)),
            {"cosine": True},
        ]:
            yield name, (), call | options
    cases = [(x.to(dtype), y.to(dtype), None, None) for dtype in DTYPES]
    for shape, count in itertools.product([(), (1,), (2,), (40,), (0,), (2, 2)], [0, 1, 2, 12]):
        points, others = 60 * uniform((count, *shape)), 60 * uniform((3, *shape))
        cases += [(points, others, None, None), (others, points, None, None)]
        cases += [(points, others, torch.zeros(count).long(), torch.zeros(3).long())]
    for first, second in itertools.product(
        [batch_x, 3 * batch_x, batch_x + 1, 0 * batch_x, torch.arange(12), None],
        [batch_y, 3 * batch_y, batch_y + 1, 0 * batch_y, torch.arange(6), None],
    ):
        cases.append((x, y, first, second))
    for case in cases:
        yield from ((name, (), call) for name, call in searches(*case))

    grid = {"pos": x, "size": T([8.0, 16, 5]), "start": T([0.0, -9, 0]), "end": T([60.0, 70, 99])}
    yield from variations("grid_cluster", **grid)
    for dtype, absent in itertools.product(DTYPES, [(), ("start",), ("end",), ("start", "end")]):
        yield "grid_cluster", (), {k: v.to(dtype) for k, v in grid.items() if k not in absent}
    for shape in [(9,), (9, 1), (1, 3), (0, 3), (9, 0), (9, 2, 2)]:
        for size in [T(7.0), T([7.0]), T([7.0] * 3), T([7.0] * 4), T([-7.0]), T([float("inf")])]:
            yield "grid_cluster", (), {"pos": 60 * uniform(shape), "size": size}


def graph_calls():
    # A path whose middle edge is light, a pair, and a loop: there is one way to match by weight.
    row, col = T([5, 0, 1, 1, 2, 2, 3, 4, 6]), T([4, 1, 0, 2, 1, 3, 2, 5, 6])
    weight = T([2.0, 9, 9, 1, 1, 8, 8, 2, 3])
    yield from variations("graclus_cluster", row=row, col=col, weight=weight, num_nodes=9)
    yield from variations("graclus_cluster", row=T([1, 0, 3]), col=T([0, 1, 3]))
    for dtype in DTYPES:
        yield "graclus_cluster", (), {"row": T([1, 0]).to(dtype), "col": T([0, 1]).to(dtype)}
    yield "graclus_cluster", (), {"row": row[:0], "col": col[:0], "num_nodes": 3}

    # Each node has at most one successor.
    walk = {"row": T([0, 1, 2, 4]), "col": T([1, 2, 0, 3]), "start": T([4, 0, 5, 0])}
    options = {"p": 2, "q": 0.5, "num_nodes": 7, "coalesced": True, "return_edge_indices": True}
    yield from variations("random_walk", **walk, walk_length=4, **options)
    for length, p, coalesced, edges in itertools.product([0, 1, 5], [1, 3], *[[False, True]] * 2):
        options = {"p": p, "coalesced": coalesced, "return_edge_indices": edges}
        for start in walk["start"], walk["start"][:0]:
            yield "random_walk", (), walk | options | {"start": start, "walk_length": length}
    for dtype in DTYPES:
        yield "random_walk", (), {k: v.to(dtype) for k, v in walk.items()} | {"walk_length": 2}

    rows = {"start": T([3, 0, 1]), "rowptr": T([0, 2, 2, 5, 8])}
    yield from variations("neighbor_sampler", **rows, size=3)
    for size in [0, 1, 1.0, 0.99, 3.5, 100, -1]:
        yield "neighbor_sampler", (), rows | {"size": size}
    yield "neighbor_sampler", (), rows | {"start": T([]).long(), "size": 1}


def spline_calls():
    for sizes, degree, edges in itertools.product([[5], [4, 6], [1, 2, 5]], [1, 2, 3], [0, 1, 9]):
        for is_open in [0], [1], [1, 0]:
            flags = T((is_open * 3)[: len(sizes)], dtype=torch.uint8)
            spline = {"kernel_size": T(sizes), "is_open_spline": flags, "degree": degree}
            pseudo = uniform((edges, len(sizes))).requires_grad_()
            for each in pseudo, pseudo.detach().round(), pseudo.detach()[:, 0]:
                yield "spline_basis", (), {"pseudo": each} | spline
                weight = numbers((int(T(sizes).prod()), 2, 3)).requires_grad_()
                graph = {
                    "x": numbers((4, 2)).requires_grad_(),
                    "edge_index": indices(4, (2, edges)),
                }
                yield "spline_conv", (), graph | {"pseudo": each, "weight": weight} | spline

    flags = T([1, 0], dtype=torch.uint8)
    spline = {"pseudo": uniform((7, 2)), "kernel_size": T([3, 4]), "is_open_spline": flags}
    terms = {"basis": uniform((7, 4)), "weight_index": indices(12, (7, 4))}
    layer = {"x": numbers((5, 2)), "edge_index": indices(5, (2, 7)), "weight": numbers((12, 2, 3))}
    layer |= {"degree": 1, "norm": True, "root_weight": numbers((2, 3)), "bias": numbers((3,))}
    for name, call in [
        ("spline_basis", spline | {"degree": 2}),
        ("spline_weighting", terms | {"x": numbers((7, 2)), "weight": layer["weight"]}),
        ("spline_conv", spline | layer),
    ]:
        yield from variations(name, **call)
        reals = [key for key, arg in call.items() if getattr(arg, "dtype", None) == torch.float32]
        for dtype in DTYPES:
            yield name, (), call | {key: call[key].to(dtype) for key in reals}
    for x, weight in [((7,), (12, 1, 3)), ((7, 0), (12, 0, 3)), ((7, 2), (12, 2, 0))]:
        operands = {"x": numbers(x), "weight": numbers(weight)}
        yield "spline_weighting", (), terms | operands
        yield (
            "spline_conv",
            (),
            spline | operands | {"edge_index": layer["edge_index"], "norm": False},
        )
