import pytest
import torch
from support import random_entries, run_python, small_integers

from fastsparse._interop.fallback import run_in_torch

REDUCTIONS = ["sum", "mean", "min", "max"]
DTYPES = [torch.float64, torch.bfloat16, torch.int32]


def assert_same_as_native(name, *args):
    expected = getattr(torch.ops.fastsparse, name)(*args)
    torch.testing.assert_close(run_in_torch(name, *args), expected, equal_nan=True)


def awkward(*shape, dtype):
    """Ties, and for floating types infinities and NaN."""
    data = small_integers(*shape, dtype=dtype)
    if dtype.is_floating_point:
        for number, special in [(3, torch.nan), (2, torch.inf), (-3, -torch.inf)]:
            data[data == number] = special
    return data


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [0, 12])
def test_scatter_and_gather(length, dtype):
    src, per_group = awkward(9, length, 7, dtype=dtype), awkward(9, 6, 7, dtype=dtype)
    ptr = torch.tensor([1, 1, 4, 5, 5, 9, 11]).clamp(max=length)
    for groups in [(torch.randint(5, (length,)), None, None), (None, ptr, None)]:
        for reduce in REDUCTIONS:
            assert_same_as_native(f"scatter_{reduce}", src, 1, 6, *groups)
        assert_same_as_native("scatter_mean", src, -2, 6, *groups, True)
        assert_same_as_native("gather", per_group, 1, length, *groups)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("heads", "shape"), [((), (5,)), ((), (5, 3)), ((), (2, 5, 3)), ((2,), (5, 2, 3))]
)
def test_products(heads, shape, dtype):
    rowptr, col, _ = random_entries().sparse().csr()
    value, x = small_integers(16, *heads, dtype=dtype), small_integers(*shape, dtype=dtype)
    for reduce in REDUCTIONS:
        assert_same_as_native(f"spmm_{reduce}", rowptr, col, value, x)
    for mean in False, True:
        assert_same_as_native("_spmm", rowptr, col, value, x, mean, torch.randperm(16))
    if not heads:
        assert_same_as_native("_spmm_unsorted", torch.randint(7, (16,)), col, value, x, 7)
    if dtype.is_floating_point:
        a = torch.ops.fastsparse.spmm_sum(rowptr, col, value, x)
        assert_same_as_native("sddmm", rowptr, col, a, x, bool(heads))


@pytest.mark.parametrize(
    "groups", [([0, 2], None), ([0, -1], None), (None, [0, 1, 3]), (None, [0, 2, 1]), ([0], None)]
)
def test_bad_indices_never_reach_the_device(groups):
    index, ptr = (None if part is None else torch.tensor(part) for part in groups)
    with pytest.raises((IndexError, ValueError), match="fastsparse"):
        run_in_torch("scatter_sum", torch.ones(2), 0, 2, index, ptr)


ON_A_LAZY_DEVICE = """
import warnings
import torch, torch._lazy.ts_backend
import fastsparse

torch._lazy.ts_backend.init()
index, weight, x = torch.randint(6, (2, 20)), torch.rand(20), torch.randn(6, 3)

def step(device):
    inputs = [part.to(device).requires_grad_() for part in (weight.clone(), x.clone())]
    adj = fastsparse.SparseTensor.from_edge_index(index.to(device), inputs[0], (6, 6))
    hidden = fastsparse.gcn_norm(adj) @ inputs[1] + adj.matmul(inputs[1], "max")
    hidden = adj.t().matmul(hidden, "mean")
    groups = index[0, :6].to(device)
    out = fastsparse.scatter_mean(fastsparse.scatter_softmax(hidden, groups, 0) * hidden, groups, 0)
    assert out.device.type == device
    return [part.cpu() for part in (out, *torch.autograd.grad(out.sum(), inputs))]

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    torch.testing.assert_close(step("lazy"), step("cpu"))
print(sum("fastsparse has no kernels for 'lazy'" in str(each.message) for each in caught))
"""


@pytest.mark.slow
def test_a_device_without_kernels_trains_after_one_warning():
    """torch's lazy device, on which XLA is built, needs no hardware."""
    pytest.importorskip("torch._lazy.ts_backend", reason="this torch has no lazy device")
    assert run_python(ON_A_LAZY_DEVICE) == "1"
