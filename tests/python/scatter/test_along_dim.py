"""Indices that differ from batch to batch, or from element to element."""

import itertools

import pytest
import torch
from support import assert_matches, check_derivatives, raises_fault, small_integers

import fastsparse

SHAPES = [(3, 9, 5), (2, 35, 1, 4), (6, 37)]


def cases(device):
    """Every axis, every broadcast of the index, and sources with their axes in any order."""
    for shape in SHAPES:
        for dim, given in itertools.product(
            range(len(shape)), itertools.product(*({1, n} for n in shape))
        ):
            order = torch.randperm(len(shape)).tolist()
            src = small_integers(*(shape[axis] for axis in order)).movedim(
                [*range(len(shape))], order
            )
            index = torch.randint(4, given, dtype=[torch.int32, torch.int64][dim % 2])
            yield src.to(device), index.to(device), dim


def reference(src, index, dim, reduce, size=5):
    src, shape = (
        src.cpu().double(),
        [size if axis == dim else n for axis, n in enumerate(src.shape)],
    )
    slots = index.cpu().long().expand_as(src)
    return src.new_zeros(shape).scatter_reduce(dim, slots, src, reduce, include_self=False)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.int16], ids=str)
def test_reductions(dtype, device):
    for src, index, dim in cases(device):
        src = src.to(dtype)
        for ours, theirs in {"sum": "sum", "min": "amin", "mean": "mean"}.items():
            actual = fastsparse.scatter(src, index, dim, None, 5, ours)
            assert actual.is_contiguous()
            assert_matches(
                actual,
                reference(src, index, dim, theirs).div(
                    1, rounding_mode=None if dtype.is_floating_point else "floor"
                ),
            )
        best, arg = fastsparse.scatter_max(src, index, dim, None, 5)
        assert_matches(best, reference(src, index, dim, "amax"))
        length = src.size(dim)
        position = torch.arange(length, device=device).view(-1, *[1] * (src.dim() - dim - 1))
        wins = src == best.gather(dim, index.long().expand_as(src))
        before_end = reference(torch.where(wins, length - position, 0), index, dim, "amax")
        assert_matches(arg, length - before_end)


def test_out_of_any_size_is_added_to(device):
    for (src, index, dim), size in itertools.product(cases(device), [4, 90]):
        sums = reference(src, index, dim, "sum", size)
        counts = reference(torch.ones_like(src), index, dim, "sum", size).clamp(min=1)
        for function, divisor in (fastsparse.scatter_sum, 1), (fastsparse.scatter_mean, counts):
            out = torch.ones_like(sums, device=device)
            assert function(src, index, dim, out) is out
            assert_matches(out, (sums + 1) / divisor)


@pytest.mark.parametrize("name", ["sum", "mean", "max", "softmax"])
@pytest.mark.parametrize("given", [(2, 1, 6), (2, 3, 6), (6,)], ids=str)
def test_derivatives(name, given, device):
    src = torch.randn(2, 6, 3, dtype=torch.float64, device=device).transpose(1, 2)
    index, function = torch.randint(4, given, device=device), getattr(fastsparse, f"scatter_{name}")

    def reduce(src):
        result = function(src, index, dim_size=4)
        return result[0] if name == "max" else result

    check_derivatives(reduce, src)
    torch.testing.assert_close(torch.vmap(reduce)(torch.stack([src, -src]))[1], reduce(-src))
    if name in ("sum", "mean"):
        check_derivatives(lambda src: function(src, index, out=src.new_ones(2, 3, 9)), src)


def test_autograd_sees_that_out_was_written():
    out, weight = torch.ones(2, 9), torch.ones(2, 9, requires_grad=True)
    product = out * weight
    fastsparse.scatter_sum(torch.ones(2, 3), torch.randint(9, (2, 3)), out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


@pytest.mark.parametrize("bad", [-1, 9, 2**40])
@pytest.mark.parametrize("given", [(2, 1, 6), (2, 5, 6)], ids=str)
def test_a_bad_index_raises_and_leaves_out_alone(bad, given):
    src, index, out = torch.ones(2, 5, 6), torch.randint(9, given), torch.zeros(2, 5, 9)
    index[-1, -1, -1] = bad
    for reduce in "sum", "mean", "max", "mul":
        with raises_fault(IndexError, rf"index\[{index.numel() - 1}\] is {bad}, outside"):
            fastsparse.scatter(src, index, out=out, reduce=reduce)
    assert not out.any()


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize(
    ("dim", "given"), [(0, (900, 4, 70)), (2, (900, 1, 70)), (1, (900, 4, 70))]
)
def test_threads_change_no_bit(dim, given):
    src, index, results = torch.randn(900, 4, 70), torch.randint(3, given), []
    for threads in 1, 3:
        torch.set_num_threads(threads)
        results.append(fastsparse.scatter_sum(src, index, dim))
    assert torch.equal(*results)
    assert_matches(results[0], reference(src, index, dim, "sum", 3), atol=1e-4, rtol=1e-4)


def test_complex_and_empty_sources(device):
    src, index = torch.randn(4, 3, dtype=torch.complex128), torch.randint(2, (4, 3))
    actual = fastsparse.scatter_sum(src.to(device), index.to(device), 0, None, 2)
    torch.testing.assert_close(actual.cpu(), src.new_zeros(2, 3).scatter_add(0, index, src))
    none = torch.ones(0, 3, device=device)
    assert fastsparse.scatter_sum(none, torch.tensor([], device=device), 0, None, 2).shape == (2, 3)
    assert fastsparse.scatter_max(none, none.long().as_strided((0, 3), (0, 0)), 1)[0].shape == (
        0,
        0,
    )


@pytest.mark.parametrize("shape", [(5,), (5, 2)], ids=str)
@pytest.mark.parametrize("bad", [-1, 3])
def test_a_small_sum_names_a_bad_index(shape, bad):
    with pytest.raises(fastsparse.IndexRangeError, match=rf"index\[4\] is {bad}, outside"):
        fastsparse.scatter_sum(torch.ones(shape), torch.tensor([0, 1, 2, 0, bad]), 0, dim_size=3)


def test_a_long_group_keeps_its_digits():
    src, index = torch.full((2, 500_000), 0.1), torch.zeros(500_000, dtype=torch.int64)
    assert_matches(fastsparse.scatter_mean(src, index), torch.full((2, 1), 0.1), rtol=1e-6, atol=0)


def test_out_may_share_memory_with_src_and_stays_if_autograd_objects():
    numbers = torch.arange(1.0, 5).numpy()
    src, out = torch.from_numpy(numbers), torch.from_numpy(numbers)
    assert fastsparse.scatter_sum(src, torch.tensor([1, 2, 3, 0]), 0, out).tolist() == [5, 3, 5, 7]
    part = torch.zeros(2, 9).unbind()[0]
    with pytest.raises(RuntimeError, match="view"):
        fastsparse.scatter_sum(torch.ones(2, requires_grad=True), torch.tensor([1, 0]), 0, part)
    assert not part.any()
