import os
import subprocess
import sys

import pytest
import torch
from support import (
    FLOATS,
    INTEGERS,
    assert_matches,
    check_derivatives,
    raises_fault,
    random_entries,
    small_integers,
)

from fastsparse import SparseTensor

REDUCTIONS = ["sum", "mean", "min", "max"]
ops = torch.ops.fastsparse


def reference(adj, x, reduce):
    """Row by row in float64. Returns the result and, for min and max, the winning entries."""
    rowptr, col, value = (None if part is None else part.cpu() for part in adj.csr())
    x = x.cpu().double()
    terms = x.movedim(max(x.dim() - 2, 0), -1)[..., col.long()]
    terms = terms if value is None else terms * value.double()
    out = terms.new_zeros(*terms.shape[:-1], adj.size(0))
    arg = torch.full(out.shape, adj.nnz())
    for row, (begin, end) in enumerate(zip(rowptr[:-1].tolist(), rowptr[1:].tolist(), strict=True)):
        if begin < end:
            reduced = getattr(terms[..., begin:end], reduce)(-1)
            if reduce in ("min", "max"):
                reduced, arg[..., row] = reduced.values, reduced.indices + begin
            out[..., row] = reduced
    return tuple(part.movedim(-1, max(x.dim() - 2, 0)) for part in (out, arg))


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_every_dtype(dtype, reduce, device):
    entries = random_entries()._replace(value=small_integers(16, dtype=dtype))
    x = small_integers(5, 7, dtype=dtype).to(device)
    for index_dtype, has_value in [(torch.int64, True), (torch.int32, True), (torch.int32, False)]:
        adj = entries.sparse(device, dtype, index_dtype, has_value)
        out = adj.matmul(x, reduce)
        assert out.dtype == dtype
        assert_matches(out, reference(adj, x, reduce)[0])


@pytest.mark.parametrize(
    "shape", [(5,), (5, 1), (5, 0), (5, 47), (2, 5, 3), (2, 3, 5, 4), (0, 5, 2)]
)
def test_every_shape_of_x(shape, device):
    adj = random_entries()._replace(value=small_integers(16)).sparse(device)
    x = small_integers(*shape).to(device)
    for reduce in REDUCTIONS:
        assert_matches(adj.matmul(x, reduce), reference(adj, x, reduce)[0])
    for reduce, operator in [("min", ops.spmm_min), ("max", ops.spmm_max)]:
        assert torch.equal(operator(*adj.csr(), x)[1].cpu(), reference(adj, x, reduce)[1])


@pytest.mark.parametrize("seed", range(8))
def test_random_matrices_and_strides(seed, device):
    torch.manual_seed(seed)
    rows, cols, width = torch.randint(2, 70, (3,)).tolist()
    entries = random_entries(rows, cols, int(torch.randint(400, ())))
    adj = entries.sparse(device)
    wide = torch.randn(2 * cols, 2 * width + 1, dtype=torch.float64, device=device)
    for x in [
        wide[:cols, 1 : width + 1],
        wide[::2, ::2],
        wide[:1].expand(cols, -1),
        wide[:cols].t().contiguous().t(),
    ]:
        assert_matches(adj @ x, entries.dense() @ x.cpu())


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize(
    ("value_shape", "x_shape"), [((), (5,)), ((), (5, 3)), ((), (2, 5, 3)), ((2,), (5, 2, 3))]
)
def test_derivatives(value_shape, x_shape, reduce, device):
    adj = random_entries(value_shape=value_shape, unique=True).sparse(device)
    x = torch.randn(x_shape, dtype=torch.float64, device=device)
    check_derivatives(
        lambda v, x: adj.set_value(v, "coo").matmul(x, reduce), adj.storage.value(), x
    )


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_derivatives_without_values(reduce, device):
    adj = random_entries(unique=True).sparse(device, has_value=False)
    x = torch.randn(5, 3, dtype=torch.float64, device=device)
    check_derivatives(lambda x: adj.matmul(x, reduce), x)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("sizes", [(0, 0), (3, 0), (0, 3), (3, 4)])
def test_matrices_without_entries(sizes, reduce, device):
    none = torch.empty(0, dtype=torch.int64, device=device)
    value = torch.empty(0, device=device, requires_grad=True)
    x = torch.ones(sizes[1], 2, device=device, requires_grad=True)
    out = SparseTensor(none, None, none, value, sizes).matmul(x, reduce)
    assert_matches(out, torch.zeros(sizes[0], 2))
    out.sum().backward()
    assert_matches(x.grad, torch.zeros(sizes[1], 2))
    assert value.grad.shape == (0,)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_accumulates_in_float32(dtype, device):
    count = 2**17
    col = torch.arange(count, device=device)
    adj = SparseTensor(row=torch.zeros_like(col), col=col)
    x = torch.full((count, 2), 0.25, dtype=dtype, device=device, requires_grad=True)
    assert_matches(adj @ x, torch.full((1, 2), count / 4))
    (adj.matmul(x, "mean").sum() * 1024).backward()
    assert_matches(x.grad, torch.full((count, 2), 1024 / count), rtol=0, atol=0)


def test_values_take_the_dtype_of_x_unless_that_loses_fractions(device):
    adj = SparseTensor.from_dense(torch.tensor([[1.75, -2.5]], device=device))
    assert (adj @ torch.tensor([2, 1], device=device)).tolist() == [1]
    for dtype in torch.float16, torch.float64:
        assert (adj @ torch.ones(2, dtype=dtype, device=device)).dtype == dtype
    assert (adj.long() @ torch.ones(2, dtype=torch.int32, device=device)).dtype == torch.int64


@pytest.mark.usefixtures("restore_threads")
def test_results_do_not_depend_on_the_number_of_threads():
    row = (torch.rand(200_000) ** 8 * 3000).long()
    value = torch.randn(200_000, requires_grad=True)
    x = torch.randn(3000, 19, requires_grad=True)
    col = torch.randint(3000, row.shape)
    results = []
    for count in (1, 2, 7):
        torch.set_num_threads(count)
        out = SparseTensor(row=row, col=col, value=value) @ x
        results.append((out, *torch.autograd.grad(out, (value, x), out)))
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)


@pytest.mark.parametrize(("dtype", "width"), [(torch.float64, 251), (torch.bfloat16, 1024)])
def test_x_larger_than_the_caches(dtype, width):
    """Such a sum is taken by feature tiles. The third gradient uses values that were kept."""
    size, nnz = 15_000, 500_000
    row, col = torch.randint(size, (2, nnz))
    value, x = small_integers(nnz), small_integers(size, width)
    exact = torch.sparse_coo_tensor(
        torch.stack([row, col]), value, (size, size), check_invariants=True
    )
    adj = SparseTensor(row=row, col=col, value=value.to(dtype), sparse_sizes=(size, size))
    product, gradient = exact @ x, exact.t() @ x
    x = x.to(dtype).requires_grad_()
    out = adj @ x
    assert torch.equal(out, product.to(dtype))
    for _ in range(3):
        assert torch.equal(torch.autograd.grad(out, x, x, retain_graph=True)[0], gradient.to(dtype))
    counts = row.bincount(minlength=size).clamp(min=1)
    assert_matches(adj.matmul(x.detach(), "mean"), product / counts[:, None])


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_nothing_of_entries_times_features_is_allocated(reduce):
    adj = random_entries(200, 200, 40_000).sparse(dtype=torch.float32).detach().requires_grad_()
    x = torch.randn(200, 64, requires_grad=True)
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        adj.matmul(x, reduce).sum().backward()
    allocations = [event.cpu_memory_usage for event in profile.events() if "aten::" in event.name]
    allocations += [event.self_cpu_memory_usage for event in profile.events()]
    assert 0 < max(allocations) < adj.nnz() * x.size(1) * x.element_size() / 8


@pytest.mark.slow
def test_an_unknown_instruction_set_is_refused():
    code = "import torch, fastsparse; fastsparse.SparseTensor.eye(2) @ torch.ones(2)"
    environment = {k: v for k, v in os.environ.items() if k != "FASTSPARSE_OPERATOR_LIBRARY"}
    environment["FASTSPARSE_CPU_ISA"] = "mmx"
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert "ValueError: fastsparse::cpu: the instruction set 'mmx'" in done.stderr


class TestBadInput:
    @pytest.mark.parametrize("reduce", REDUCTIONS)
    @pytest.mark.parametrize("bad", [-1, 5, 2**40])
    def test_a_column_edited_in_place(self, bad, reduce, device):
        adj = random_entries().sparse(device)
        adj.storage.col()[3] = bad
        with raises_fault(IndexError, rf"spmm_{reduce}: col\[3\] is {bad}, outside .* \[0, 4\]"):
            adj.matmul(torch.ones(5, 2, device=device), reduce)

    @pytest.mark.parametrize(
        "rowptr", [[0, 2, 1, 3], [0, 1, 2, 9], [0, 1, 2, 2], [1, 1, 2, 3], [0, -4, 2, 3]]
    )
    def test_trusted_pointers(self, rowptr, device):
        rowptr, col = torch.tensor(rowptr, device=device), torch.arange(3, device=device)
        adj = SparseTensor(None, rowptr, col, None, (3, 3), is_sorted=True, trust_data=True)
        with raises_fault(ValueError, r"spmm_sum: rowptr\[\d\] is"):
            adj @ torch.ones(3, 2, device=device)

    @pytest.mark.parametrize(
        ("x", "error", "message"),
        [
            (torch.ones(6, 2), ValueError, "must have size 5"),
            (torch.ones(5, 4, 2), ValueError, "must have size 5"),
            (torch.ones(()), ValueError, "must have size 5"),
            (torch.ones(5, 2, dtype=torch.bool), ValueError, "x has dtype Bool"),
            ([1.0] * 5, TypeError, "Tensor"),
        ],
    )
    def test_a_wrong_operand(self, x, error, message):
        with pytest.raises(error, match=message):
            random_entries().sparse() @ x

    def test_an_operand_on_another_device(self):
        with pytest.raises(ValueError, match="x is on meta"):
            random_entries().sparse() @ torch.ones(5, 2, device="meta")

    def test_an_unknown_reduction(self):
        with pytest.raises(ValueError, match="'amax'"):
            random_entries().sparse().matmul(torch.ones(5), "amax")

    def test_values_of_the_wrong_length(self):
        adj = random_entries().sparse()
        adj.storage._value = torch.ones(3)
        with pytest.raises(ValueError, match=r"value has shape \(3,\)"):
            adj @ torch.ones(5)
