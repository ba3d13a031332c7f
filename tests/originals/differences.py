"""Each `of_` function gives the words of the docs that account for a difference, or None."""

import numpy as np
import torch
from outcomes import outcome

import fastsparse

IDS = ["batch", "batch_x", "batch_y", "rowptr", "col", "start", "seed", "nodes"]


def same(expected, actual, where=True):
    if isinstance(expected, list):
        is_alike = isinstance(actual, list) and len(actual) == len(expected)
        return is_alike and all(same(*pair, where) for pair in zip(expected, actual, strict=True))
    if not (isinstance(expected, tuple) and isinstance(actual, tuple)):
        return expected == actual
    (dtype, numbers), tolerance = expected, 2e-2 if "float16" in expected[0] else 1e-5
    if dtype != actual[0] or numbers.shape != actual[1].shape:
        return False
    return np.all(np.isclose(numbers, actual[1], tolerance, tolerance, True), where=where)


def of_scatters(name, args, kwargs, expected, actual):
    if not name.startswith(("scatter", "segment", "gather")):
        if isinstance(actual, str) and "but it must be [2, E]" in actual:
            return "more than two rows"
        if kwargs.get("op") == "mean" and not args[1].is_floating_point():
            as_floats = outcome(fastsparse.coalesce, (args[0], args[1] / 1, 4, 4), kwargs)
            return "the mean of integer duplicates" if same(as_floats, actual) else None
        return "empty `src`" if name == "coalesce" and args[1].numel() == 0 else None
    names = ["src", "index", *["dim"] * name.startswith("scatter"), "out"]
    call = dict(zip(names, args, strict=False)) | kwargs
    src, index, out = call["src"], call["index"], call.get("out")
    dim = call.get("dim", -1 if name.startswith("scatter") else index.dim() - 1) % src.dim()
    if src.numel() == 0:
        return "empty `src`"
    if isinstance(actual, str):
        return {
            "ValueError: out ": "`out` of another shape",
            "IndexRangeError:": "too large index",
        }.get(actual[:16])
    slots = index.view([1] * dim + [-1]) if index.dim() == 1 else index
    is_repeated = src.size(dim) > 1 and (slots.dim() <= dim or slots.size(dim) == 1)
    if is_repeated and (name in ("scatter_mean", "scatter_std") or name.endswith("coo")):
        return "size 1 along"
    if out is not None and name in ("scatter_std", "scatter_logsumexp"):
        is_used = fastsparse.scatter_sum(torch.ones(src.shape), index, dim, None, out.size(dim)) > 0
        return "unused slots of `out`" if same(expected, actual, is_used.numpy()) else None
    if out is not None and name.endswith("coo"):
        if index[..., 0].any():
            return "first group is not 0"
        if isinstance(actual, list) and same(expected[0], actual[0]):
            is_from_src = actual[1][1] != src.size(dim)
            return "where `out` wins" if same(expected[1], actual[1], is_from_src) else None
    return None


def _tensors(call):
    return {key: arg for key, arg in call.items() if isinstance(arg, torch.Tensor)}


def _first(rows):
    return next((row for row, applies in rows.items() if applies), None)


def _refusal(call, error):
    surplus = ["but it must be [", "but it must have one", "but the other arguments call for"]
    is_column = any(key in IDS and arg.shape[1:] == (1,) for key, arg in _tensors(call).items())
    return _first(
        {
            "surplus axis": any(each in error for each in surplus) and not is_column,
            "A count given as a floating": "integer, not float32" in error
            or "only integer" in error,
            "Complex points": "real coordinates" in error,
            "points without coordinates": "at least one column" in error,
            "negative or NaN radius": ": r is " in error and not call["r"] >= 0,
            "negative cell size": "must be positive" in error and (call["size"] < 0).any(),
            "outside a given grid": "outside the grid" in error,
            "where `y` is empty": "y has no point" in error and len(call["y"]) == 0,
            "Ids in uint8": "has dtype Byte" in error and "rowptr" in call,
            "no tensor, or has spare rows": "bias" in error and "ptr" in call,
        }
    )


def _has_equal_distances(call, expected, actual):
    x = call["x"].double()
    distances = [
        (x[row] - x[col]).norm(dim=1)
        for row, col in (expected[1].real.astype(int), actual[1].real.astype(int))
    ]
    return torch.equal(*distances)


def of_points(name, args, call, expected, actual):
    if isinstance(actual, str):
        return _refusal(call, actual)
    tensors = _tensors(call)
    strided = {key for key, arg in tensors.items() if not arg.is_contiguous()}
    if strided & {"rowptr", "kernel_size", "is_open_spline", "basis", "weight_index"}:
        return "A strided `rowptr`"
    if "kernel_size" in call:
        is_short = (call["kernel_size"] < call["degree"]) & call["is_open_spline"].bool()
        return "fewer control points than the degree" if is_short.any() else None
    if "x" in call and call["x"].dtype in (torch.int8, torch.uint8):
        return "8-bit integers"
    if call.get("batch_size") == 1:
        return "A `batch_size` of 1"
    if name == "knn_graph" and _has_equal_distances(call, expected, actual):
        return "Ties, and the order"
    if name == "radius_graph" and call["max_num_neighbors"] == -1:
        return "with `max_num_neighbors=-1`"
    return "at times one too many" if call.get("max_num_neighbors") == 0 else None


def _as_int64(result):
    if isinstance(result, list):
        return list(map(_as_int64, result))
    return ("torch.int64", result[1]) if isinstance(result, tuple) else result


def of_pyg_lib(name, args, call, expected, actual):
    if isinstance(actual, str):
        return _refusal(call, actual)
    repeated = [
        key for key in ("seed", "nodes") if key in call and len(call[key].unique()) < len(call[key])
    ]
    return _first(
        {
            "A strided `rowptr`": "rowptr" in call and not call["rowptr"].is_contiguous(),
            "ignored in `softmax_csr`": name == "ops.softmax_csr" and call["ptr"].dim() == 2,
            "ids in int32 or less": "seed" in call and same(_as_int64(expected), actual),
            "Repeated nodes in `subgraph`": repeated == ["nodes"],
            "keep repeated seeds": repeated == ["seed"] and not call["disjoint"],
        }
    )
