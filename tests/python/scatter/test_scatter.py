import itertools
import math
import os

import pytest
import torch
from support import (
    FLOATS,
    INTEGERS,
    assert_matches,
    check_derivatives,
    raises_fault,
    small_integers,
)

import fastsparse
from fastsparse import SortedIndex

INF, NAN = math.inf, math.nan
REDUCTIONS = ["sum", "mul", "mean", "min", "max"]
COMPOSITES = ["softmax", "log_softmax", "logsumexp", "std"]


def reduce_vector(name, members):
    if members.numel() == 0 or (name == "std" and members.numel() == 1):
        return float(name == "mul")
    if name == "std":
        return (members.var() * (len(members) - 1) / (len(members) - 1 + 1e-6)).sqrt()
    return (
        members.logsumexp(0)
        if name == "logsumexp"
        else getattr(members, name.replace("mul", "prod"))()
    )


def reference(name, src, index, dim, size):
    """One fibre and one group at a time, in float64. Returns the result and the arg."""
    src, index = src.cpu().double(), index.cpu()
    if index.dim() == 1:
        index = index.view(*[1] * (dim % src.dim()), -1)
    index = index.view(*index.shape, *[1] * (src.dim() - index.dim())).expand_as(src)
    src, index = src.movedim(dim, -1), index.movedim(dim, -1)
    out = torch.empty_like(src) if "softmax" in name else src.new_empty(*src.shape[:-1], size)
    arg = torch.full(out.shape, src.size(-1))
    for fibre, group in itertools.product(
        itertools.product(*map(range, src.shape[:-1])), range(size)
    ):
        positions = (index[fibre] == group).nonzero().squeeze(1)
        members = src[fibre][positions]
        if "softmax" in name:
            out[fibre][positions] = getattr(members, name)(0)
            continue
        out[fibre][group] = reduce_vector(name, members)
        if name in ("min", "max") and len(members) > 0:
            arg[fibre][group] = positions[getattr(members, f"arg{name}")()]
    return out.movedim(-1, dim), arg.movedim(-1, dim)


def scatter(name, *args, **kwargs):
    output = getattr(fastsparse, f"scatter_{name}")(*args, **kwargs)
    return output if isinstance(output, tuple) else (output, None)


def check(name, src, index, dim, size, given=None):
    out, arg = scatter(name, src, index if given is None else given, dim, dim_size=size)
    expected, expected_arg = reference(name, src, index, dim, size)
    assert out.dtype == src.dtype
    assert out.is_contiguous()
    assert_matches(out, expected.floor() if not src.is_floating_point() else expected)
    assert arg is None or torch.equal(arg.cpu(), expected_arg)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*itertools.product(REDUCTIONS, FLOATS + INTEGERS), *itertools.product(COMPOSITES, FLOATS)],
    ids=str,
)
def test_every_dtype(name, dtype, device):
    index = torch.tensor([3, 0, 3, 1, 0, 3], device=device)
    for width in (1, 10):
        src = small_integers(6, width, dtype=dtype).to(device)
        check(name, src, index, 0, 5)
        check(name, src, index.int().sort().values, 0, 5)
        check(name, src, index, 0, 5, SortedIndex(index, 5))


@pytest.mark.parametrize("seed", range(25))
def test_random_shapes_broadcasts_and_strides(seed, device):
    torch.manual_seed(seed)
    rank = int(torch.randint(1, 5, ()))
    shape = torch.randint(0 if seed % 5 == 0 else 1, 4, (rank,)).tolist()
    dim = int(torch.randint(-rank, rank, ()))
    shape[dim] *= 3
    index_shape = [size if torch.rand(()) < 0.6 else 1 for size in shape]
    index_shape = index_shape[: int(torch.randint(1, rank + 1, ()))]
    index = torch.randint(3, index_shape if len(index_shape) > 1 else [shape[dim]], device=device)
    src = small_integers(*reversed(shape)).to(device).permute(*reversed(range(rank)))
    for name in REDUCTIONS + COMPOSITES:
        check(name, src, index, dim, 4)


@pytest.mark.parametrize("name", REDUCTIONS + COMPOSITES)
@pytest.mark.parametrize("index_shape", [(6,), (2, 6), (2, 6, 2)])
def test_derivatives(name, index_shape, device):
    src = torch.randn(2, 6, 2, dtype=torch.float64, device=device)
    index = torch.randint(3, index_shape, device=device)
    check_derivatives(lambda src: scatter(name, src, index, 1, dim_size=4)[0], src)


@pytest.mark.parametrize("name", REDUCTIONS + COMPOSITES)
def test_no_members(name, device):
    src, index = torch.empty(0, 2, device=device), torch.empty(0, dtype=torch.int64, device=device)
    check(name, src, index, 0, 3)
    assert scatter(name, src, index, 0)[0].shape == (0, 2)


@pytest.mark.parametrize("zeros", range(5))
def test_product_has_exact_derivatives_at_zeros(zeros, device):
    src = torch.tensor(
        [0.0] * zeros + [2.0, -3.0, 5.0, 7.0][zeros:], dtype=torch.float64, device=device
    )
    index = torch.zeros(4, dtype=torch.int64, device=device)

    def ours(x):
        return fastsparse.scatter_mul(x, index)[0]

    def polynomial(x):
        return x[0] * x[1] * x[2] * x[3]

    jacobian = torch.autograd.functional.jacobian
    assert_matches(jacobian(ours, src), jacobian(polynomial, src).cpu())
    for _ in range(3):
        ours, polynomial = (torch.func.jacrev(f) for f in (ours, polynomial))
    assert_matches(ours(src), polynomial(src).cpu())


def test_ties_go_to_the_first_member(device):
    src = torch.tensor([1.0, 4.0, 4.0], device=device, requires_grad=True)
    fastsparse.scatter_max(src, torch.tensor([0, 0, 0], device=device))[0].sum().backward()
    assert src.grad.tolist() == [0, 1, 0]


@pytest.mark.parametrize("width", [1, 20])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("max", [-INF, NAN, 2, INF]),
        ("min", [-INF, NAN, 2, -INF]),
        ("logsumexp", [-INF, NAN, NAN, INF]),
    ],
)
def test_infinities_and_nan(name, expected, width, device):
    src = torch.tensor([-INF, NAN, NAN, INF, -INF, NAN, 2, -INF], device=device)
    index = torch.tensor([0, 1, 2, 3, 0, 1, 2, 3], device=device)
    out = scatter(name, src.unsqueeze(1).repeat(1, width), index, 0)[0]
    assert_matches(out, torch.tensor(expected).unsqueeze(1).expand(4, width))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_the_lowest_integer_can_be_a_maximum(dtype, device):
    src = torch.full((2,), torch.iinfo(dtype).min, dtype=dtype, device=device)
    out, arg = fastsparse.scatter_max(src, torch.tensor([0, 0], device=device))
    assert (out.tolist(), arg.tolist()) == ([torch.iinfo(dtype).min], [0])


@pytest.mark.parametrize("name", COMPOSITES)
def test_large_offsets_do_not_overflow_or_cancel(name, device):
    src = (small_integers(40, 17) + 3000).float().to(device)
    index = torch.randint(3, (40,), device=device)
    assert_matches(
        scatter(name, src, index, 0)[0], reference(name, src, index, 0, 3)[0], rtol=1e-3, atol=1e-6
    )


def test_std_of_a_constant_or_single_group_has_gradient_zero(device):
    src = torch.tensor([2.0, 2.0, 5.0], device=device, requires_grad=True)
    fastsparse.scatter_std(src, torch.tensor([0, 0, 1], device=device)).sum().backward()
    assert src.grad.tolist() == [0, 0, 0]


def test_biased_std_and_eps(device):
    src, index = torch.tensor([1.0, 3.0], device=device), torch.tensor([0, 0], device=device)
    assert_matches(fastsparse.scatter_std(src, index, unbiased=False), torch.tensor([1.0]))
    total = 3 + math.log(math.exp(-2) + 1 + 0.5)
    assert_matches(fastsparse.scatter_logsumexp(src, index, eps=0.5), torch.tensor([total]))
    assert_matches(fastsparse.scatter_log_softmax(src, index, eps=0.5), src.cpu() - total)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_accumulates_in_float32(dtype, device):
    index = torch.arange(8192, device=device) % 2
    out = fastsparse.scatter_sum(torch.ones(8192, dtype=dtype, device=device), index)
    assert out.tolist() == [4096, 4096]


@pytest.mark.parametrize("name", ["sum", "mean"])
@pytest.mark.parametrize("count", [50, 5000, 40_000])
@pytest.mark.parametrize("kind", ["shuffled", "ascending", "SortedIndex"])
def test_a_vector_and_its_gradient_at_every_size(name, count, kind):
    src, grad = small_integers(count).float().requires_grad_(), small_integers(8).float()
    index = torch.randint(7, (count,))
    index = index.sort().values if kind == "ascending" else index
    members = torch.nn.functional.one_hot(index, 8).double().t()
    if name == "mean":
        members /= members.sum(1, keepdim=True).clamp(min=1)
    given = SortedIndex(index, 8) if kind == "SortedIndex" else index
    out = fastsparse.scatter(src, given, dim_size=8, reduce=name)
    torch.testing.assert_close(out, (members @ src.double()).float())
    torch.testing.assert_close(
        torch.autograd.grad(out, src, grad)[0], (grad.double() @ members).float()
    )


@pytest.mark.parametrize("width", [1, 2, 16])
@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_and_infinity_stay_in_their_groups(width, dtype, device):
    src = torch.tensor([1, NAN, 2, 3, INF, 4], dtype=dtype, device=device)[:, None].repeat(1, width)
    index = torch.tensor([0, 1, 2, 2, 4, 5], device=device)
    expected = torch.tensor([1, NAN, 5, 0, INF, 4], dtype=dtype)[:, None].repeat(1, width)
    out = fastsparse.scatter_sum(src, index, 0, dim_size=6)
    torch.testing.assert_close(out.cpu(), expected, equal_nan=True)


def test_vmap_over_the_index_of_a_small_sum():
    src, indices = small_integers(30), torch.randint(5, (3, 30))
    sums = torch.vmap(lambda index: fastsparse.scatter_sum(src, index, 0, dim_size=5))(indices)
    assert_matches(sums, src @ torch.nn.functional.one_hot(indices, 5).double())


def test_sums_of_bool_and_complex(device):
    index = torch.tensor([1, 0, 1], device=device)
    flags = torch.tensor([True, False, True], device=device)
    assert fastsparse.scatter_sum(flags, index).tolist() == [False, True]
    numbers = torch.tensor([1 + 2j, 3j, 4], dtype=torch.complex128, device=device)
    assert fastsparse.scatter_sum(numbers.conj(), index).tolist() == [-3j, 5 - 2j]
    assert torch.autograd.gradcheck(
        lambda z: fastsparse.scatter_sum(z, index), numbers.requires_grad_()
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sum", [9, 7, 5]),
        ("mul", [24, 7, 6]),
        ("mean", [4.5, 7, 5]),
        ("min", [2, 7, 2]),
        ("max", [4, 7, 3]),
        (
            "logsumexp",
            [math.log(math.e**2 + math.e**3 + math.e**4), 7, math.log(math.e**2 + math.e**3)],
        ),
        ("std", [math.sqrt(5), 7, math.sqrt(2)]),
    ],
)
def test_what_out_holds_takes_part(name, expected, device):
    out = torch.tensor([3.0, 0, 7, 0, 2, 0], device=device)[::2]
    src, index = torch.tensor([2.0, 3, 4], device=device), torch.tensor([0, 2, 0], device=device)
    result, arg = scatter(name, src, index, out=out, dim_size=9)
    assert result is out
    assert_matches(out, torch.tensor(expected))
    assert arg is None or arg.tolist() == {"min": [0, 3, 3], "max": [2, 3, 1]}[name]


@pytest.mark.parametrize("name", ["sum", "mul", "mean", "logsumexp", "std"])
def test_gradient_reaches_out(name, device):
    index = torch.tensor([0, 2, 0], device=device)
    src, prior = torch.rand(2, 3, dtype=torch.float64, device=device) + 0.5
    check_derivatives(
        lambda src, prior: scatter(name, src, index, out=prior.clone())[0], src, prior
    )


@pytest.mark.parametrize("name", [*REDUCTIONS, "logsumexp", "std"])
def test_a_call_that_raises_leaves_out_alone(name):
    out = torch.tensor([5.0, 6.0])
    with raises_fault(IndexError, r"index\[2\] is 2"):
        scatter(name, torch.ones(3), torch.tensor([1, 0, 2]), out=out)
    assert out.tolist() == [5, 6]


@pytest.mark.parametrize("name", REDUCTIONS + COMPOSITES)
@pytest.mark.parametrize("index", [[1, 0, -1], [1, 0, 2], [[1, 0], [0, 1], [0, 2**40]]])
def test_an_index_out_of_range(name, index, device):
    with raises_fault(fastsparse.IndexRangeError, r"outside the valid range \[0, 1\]"):
        scatter(
            name, torch.ones(3, 2, device=device), torch.tensor(index, device=device), 0, dim_size=2
        )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"index": torch.tensor([0.0, 1.0])}, TypeError, "int32 or int64"),
        ({"index": torch.tensor([0, 1, 1])}, RuntimeError, "does not broadcast"),
        ({"dim": 1}, IndexError, "dim is 1"),
        ({"reduce": "amax"}, ValueError, "'amax'"),
        ({"out": torch.zeros(2, 1)}, ValueError, "out has shape"),
        ({"out": torch.zeros(2).double()}, TypeError, "out has dtype"),
        ({"index": SortedIndex(torch.tensor([0, 1])), "dim_size": 3}, ValueError, "built for 2"),
        ({"src": torch.ones(2).bool(), "reduce": "max"}, ValueError, "dtype Bool"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        fastsparse.scatter(**{"src": torch.ones(2), "index": torch.tensor([0, 1])} | arguments)


def test_softmax_refuses_integers():
    with pytest.raises(ValueError, match="src has dtype Long"):
        fastsparse.scatter_softmax(torch.tensor([1, 2]), torch.tensor([0, 0]))


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize(("num_groups", "width"), [(3, 1), (3, 20), (60_000, 1), (60_000, 8)])
def test_results_do_not_depend_on_the_number_of_threads(num_groups, width):
    src, index = torch.randn(100_000, width), torch.randint(num_groups, (100_000,))
    results = []
    for count in (1, 2, 7):
        torch.set_num_threads(count)
        results.append([scatter(name, src, index, 0)[0] for name in ("mean", "softmax", "std")])
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)


@pytest.mark.skipif(
    not os.environ.get("FASTSPARSE_SLOW_TESTS"), reason="set FASTSPARSE_SLOW_TESTS=1"
)
@pytest.mark.parametrize("width", [1, 256])
def test_a_source_past_2_to_the_31(width):
    length = 2**31 // width + 1000
    src = torch.zeros(length, width, dtype=torch.bfloat16)
    src[-1], src[-2], src[5] = 3, 7, 1
    index = torch.zeros(length, dtype=torch.int32)
    index[1::2] = 1
    assert fastsparse.scatter_sum(src, index, 0, dim_size=2).tolist() == [[7] * width, [4] * width]
    out, arg = fastsparse.scatter_max(src, index, 0, dim_size=2)
    assert out.tolist() == [[7] * width, [3] * width]
    assert arg.tolist() == [[length - 2] * width, [length - 1] * width]
    tail = fastsparse.segment_csr(src, torch.tensor([0, length - 2, length]))
    assert tail.tolist() == [[1] * width, [10] * width]
