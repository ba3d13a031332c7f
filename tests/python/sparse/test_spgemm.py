import pytest
import torch
from support import (
    FLOATS,
    Entries,
    assert_matches,
    check_derivatives,
    raises_fault,
    random_entries,
    script,
    small_integers,
)

from fastsparse import SparseTensor
from fastsparse._sparse import spspmm as module


@pytest.fixture(params=["kernel", "terms"])
def multiply(request, monkeypatch):
    """The CPU kernel, and the composition that other devices use."""
    if request.param == "terms":
        monkeypatch.setattr(module, "_product", module._sum_of_terms)
    return SparseTensor.spspmm


def factors():
    left, right = random_entries(7, 6, 15), random_entries(6, 9, 20)
    return left._replace(value=small_integers(15)), right._replace(value=small_integers(20))


def paths(left, right):
    ones = [m._replace(value=torch.ones_like(m.value)).dense() for m in (left, right)]
    return ones[0] @ ones[1]


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int32, torch.int64])
@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64])
def test_matches_dense_and_keeps_cancelled_sums(multiply, device, dtype, index_dtype):
    left, right = factors()
    out = multiply(
        left.sparse(device, dtype, index_dtype), right.sparse(device, dtype, index_dtype)
    )
    assert (out.dtype(), out.storage.col().dtype) == (dtype, index_dtype)
    assert torch.stack(out.coo()[:2], 1).tolist() == paths(left, right).nonzero().tolist()
    assert_matches(out.to_dense(), left.dense() @ right.dense())


def test_missing_values_and_mixed_types(multiply, device):
    left, right = factors()
    pattern = left.sparse(device, index_dtype=torch.int32, has_value=False)
    bare = multiply(pattern, right.sparse(device, has_value=False))
    assert not bare.has_value()
    assert_matches(bare.to_dense(), paths(left, right).clamp(max=1))
    out = multiply(pattern, right.sparse(device))
    assert out.dtype() == torch.float64
    assert_matches(
        out.to_dense(), left._replace(value=torch.ones(15).double()).dense() @ right.dense()
    )
    mixed = multiply(left.sparse(device, torch.int64), right.sparse(device, torch.float32))
    assert mixed.dtype() == torch.float32
    assert_matches(mixed.to_dense(), left.dense() @ right.dense())


def test_half_precision_accumulates_in_float32(multiply):
    row = SparseTensor.from_dense(torch.ones(1, 4096, dtype=torch.bfloat16))
    assert multiply(row, row.t()).storage.value().tolist() == [4096]


@pytest.mark.parametrize("sizes", [(0, 3, 2), (3, 0, 2), (3, 2, 0), (3, 2, 4)])
def test_empty(multiply, device, sizes):
    m, k, n = sizes
    left, right = (SparseTensor.from_dense(torch.zeros(s, device=device)) for s in [(m, k), (k, n)])
    out = multiply(left, right)
    assert (out.sparse_sizes(), out.nnz()) == ((m, n), 0)


def test_axes_too_long_for_a_dense_row():
    far = 2**40
    index = torch.tensor([5, far - 1])
    swap = Entries(index, index.flip(0), torch.tensor([2.0, 3.0]), (far, far)).sparse()
    out = (swap @ swap).storage
    assert out.row().tolist() == out.col().tolist() == index.tolist()
    assert out.value().tolist() == [6, 6]


def test_derivatives(multiply, device):
    left, right = (m.sparse(device) for m in factors())

    def values(a, b):
        return multiply(left.set_value(a, "coo"), right.set_value(b, "coo")).storage.value()

    check_derivatives(values, left.storage.value(), right.storage.value())


def test_third_derivative_of_a_square(multiply):
    entries = random_entries(5, 5, 12, unique=True)

    def third(square):
        value = entries.value.clone().requires_grad_()
        out = square(entries._replace(value=value)).pow(2).sum()
        for _ in range(3):
            out = torch.autograd.grad(out.sin().sum(), value, create_graph=True)[0]
        return out

    torch.testing.assert_close(
        third(lambda m: multiply(m.sparse(), m.sparse()).storage.value() / 4),
        third(lambda m: m.dense() @ m.dense() / 4),
    )


def test_bits_do_not_depend_on_the_thread_count(restore_threads):
    matrix = random_entries(2000, 2000, 30000).sparse(dtype=torch.float32).requires_grad_()
    results = []
    for count in (1, 3):
        torch.set_num_threads(count)
        value = (matrix @ matrix).storage.value()
        results.append((value, *torch.autograd.grad(value, matrix.storage.value(), value.detach())))
    assert all(map(torch.equal, *results))


def test_bad_input_names_its_cause(multiply, device):
    left, right = (m.sparse(device) for m in factors())
    with pytest.raises(ValueError, match=r"sizes \[6, 9\] and \[7, 6\]"):
        multiply(right, left)
    with pytest.raises(ValueError, match="one value per entry"):
        multiply(left.set_value(torch.ones(15, 2, device=device), "coo"), right)
    with pytest.raises(ValueError, match="only 'sum'"):
        left.spspmm(right, "max")
    left.storage.col()[3] = 6
    with raises_fault(IndexError, r"\[3\] is 6, outside the valid range \[0, 5\]"):
        multiply(left, right)


def squared(matrix: SparseTensor) -> SparseTensor:
    return matrix.spspmm(matrix)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_scripts(dtype):
    matrix = random_entries(6, 6)._replace(value=small_integers(16)).sparse(dtype=dtype)
    assert script(squared)(matrix) == squared(matrix)


def test_compiles_whole():
    matrix = random_entries(6, 6).sparse().requires_grad_()

    def loss(adj):
        return squared(adj).storage.value().square().sum()

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    grads = [torch.autograd.grad(f(matrix), matrix.storage.value()) for f in (compiled, loss)]
    torch.testing.assert_close(*grads)
