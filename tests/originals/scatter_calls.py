"""Calls of torch_scatter and of torch_sparse's COO functions."""

import itertools

import numpy as np
import torch
from inputs import DTYPES, indices, numbers

SCATTERS = ["sum", "add", "mul", "mean", "min", "max", "std", "logsumexp", "softmax", "log_softmax"]


def index_shapes(shape):
    """Of every rank, with each axis full or 1; and vectors as long as each axis."""
    leading = (itertools.product(*({1, n} for n in shape[:r])) for r in range(len(shape) + 1))
    return sorted({*itertools.chain(*leading), *((n,) for n in shape)})


def resized(shape, dim, size):
    return [size if axis == dim % len(shape) else n for axis, n in enumerate(shape)]


def scatter_calls():
    for shape in [(5,), (1,), (0,), (5, 3), (3, 3), (0, 3), (3, 0), (2, 5, 3), (2, 1, 3, 4)]:
        for dim, given in itertools.product(range(-1, len(shape)), index_shapes(shape)):
            for name, size in itertools.product(SCATTERS, [None, 4]):
                yield (
                    f"scatter_{name}",
                    (numbers(shape), indices(3, given), dim),
                    {"dim_size": size},
                )
            for name in SCATTERS[:-2]:
                out = numbers(resized(shape, dim, 4)).abs()
                yield f"scatter_{name}", (numbers(shape), indices(3, given), dim), {"out": out}
    for name, dtype, given in itertools.product(SCATTERS, DTYPES, [(4,), (4, 3)]):
        src, index = numbers((4, 3), dtype), indices(3, given)
        yield f"scatter_{name}", (src, index, 0), {}
        yield f"scatter_{name}", (src.t().contiguous().t(), index.int(), 0), {}
        if "softmax" not in name:
            yield (
                f"scatter_{name}",
                (src, index, 0),
                {"out": numbers((3, 3), dtype).pow(2).to(dtype)},
            )
    src, index = numbers((6, 2)), indices(3, (6,))
    for name in SCATTERS:
        for size in [np.int64(4), torch.tensor(4), torch.tensor([4]), 4.0, True, 0]:
            yield f"scatter_{name}", (), {"src": src, "index": index, "dim": 0, "dim_size": size}
        yield f"scatter_{name}", (src, index, np.int32(-2)), {}
        yield f"scatter_{name}", (numbers(()), indices(1, ())), {}
        yield f"scatter_{name}", (numbers((0, 2)), torch.tensor([]), 0), {"dim_size": 2}
        for out in [(3, 4), (5, 2), (3, 1)] if "softmax" not in name else []:
            yield f"scatter_{name}", (src, index, 0, numbers(out).abs(), 3), {}
    for reduce in ["sum", "add", "mul", "mean", "min", "max"]:
        yield "scatter", (src, index, 0, None, 4, reduce), {}
    yield "scatter_std", (src, index, 0), {"unbiased": False}
    yield "scatter_logsumexp", (src, index, 0), {"eps": 0.5}
    yield "scatter_log_softmax", (src, index, 0), {"eps": 0.5}


def segment_calls():
    shapes = [(6,), (6, 3), (2, 6), (2, 6, 3), (2, 3, 6), (0, 3), (6, 0)]
    cases = [*((shape, torch.float32) for shape in shapes), *(((6, 3), each) for each in DTYPES)]
    for shape, dtype in cases:
        for given in index_shapes(shape)[1:]:
            dim, length = len(given) - 1, shape[len(given) - 1]
            index = indices(3, given).sort()[0]
            ptr = indices(length + 1, (*given[:-1], 5)).sort()[0]
            ptr[..., 0], ptr[..., -1] = 0, length
            groups = resized(shape, dim, 4)
            for name, has_out in itertools.product(["sum", "mean", "min", "max"], [False, True]):
                for layout, grouping in ("coo", index), ("csr", ptr):
                    options = {"out": numbers(groups, dtype)} if has_out else {}
                    yield f"segment_{name}_{layout}", (numbers(shape, dtype), grouping), options
            yield "segment_coo", (numbers(shape, dtype), index), {"dim_size": 5, "reduce": "add"}
            for layout, grouping in ("coo", index), ("csr", ptr):
                yield f"gather_{layout}", (numbers(groups, dtype), grouping), {}
                yield (
                    f"gather_{layout}",
                    (numbers(groups, dtype), grouping, numbers(shape, dtype)),
                    {},
                )


def coo_calls():
    index = indices(4, (2, 7))
    values = [(7,), (1,), (), (2, 7), (1, 7), (2, 1), (7, 7), (3, 1, 7), (7, 1), (4, 7)]
    operands = [(4, 3), (4, 1), (4, 0), (2, 4, 3), (1, 4, 3), (4, 4, 3), (7, 4, 3), (3, 2, 4, 3)]
    for value, matrix in itertools.product(values, operands):
        yield "spmm", (index, numbers(value), 5, 4, numbers(matrix)), {}
    for first, second in itertools.product(DTYPES, DTYPES):
        for value in [(7,), (), (2, 7)]:
            yield "spmm", (index, numbers(value, first), 5, 4, numbers((4, 3), second)), {}
        yield "spadd", (index, numbers((7,), first), index, numbers((7,), second), 4, 4), {}
    for form in [index.int(), list(index), tuple(index), index.repeat(2, 1), index[:, :0]]:
        value = numbers((len(form[0]),))
        yield "spmm", (form, value, np.int64(5), torch.tensor(4), numbers((4, 3))), {}
        yield "coalesce", (form, value, 4, 4), {}
        yield "coalesce", (form, None, None, None), {}
        yield "transpose", (form, value, 4, 4), {}
        yield "transpose", (form, value, None, None), {}
        yield "spadd", (form, value, form, value, None, None), {}
    yield "spmm", (index, numbers((7,)), None, 4, numbers((4, 3))), {}
    yield "spmm", (index[:, :1], numbers((3, 1)), 5, 4, numbers((4, 3))), {}
    unique = torch.tensor([[0, 0, 1, 3], [1, 3, 2, 0]])
    for dtype in DTYPES:
        for shape in [(7,), (7, 2), (7, 2, 3), (7, 0)]:
            for op in ["add", "sum", "mean", "min", "max"]:
                yield "coalesce", (index, numbers(shape, dtype), 4, 4), {"op": op}
            for coalesced in True, False:
                yield "transpose", (index, numbers(shape, dtype), 4, 5), {"coalesced": coalesced}
        value = numbers((4,), dtype)
        yield "coalesce", (unique.flip(1), value, 4, 4), {}
        yield "spspmm", (unique, value, unique, value, 4, 4, 4), {}
        yield "spspmm", (unique.flip(1), value, unique, value, 4, 4, 4), {"coalesced": True}
        yield "eye", (3,), {"dtype": dtype, "device": "cpu"}
        yield "to_torch_sparse", (index, numbers((7,), dtype), 4, 5), {}
        yield "to_scipy", (index, numbers((7,), dtype), 4, 5), {}
    yield "spspmm", (unique, None, unique, None, 4, 4, 4), {}
    yield "spspmm", (unique, numbers((4,)), unique, None, None, 4, None), {}
