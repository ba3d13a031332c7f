import numpy as np
import pytest
import torch
from support import assert_matches, check_derivatives, raises_fault, random_entries, script
from torch import Tensor

import fastsparse
from fastsparse import SparseTensor

T = torch.tensor


def summed(matrix):
    """Dense, with duplicates added up. Also checks that the entries are in order."""
    row, col, _ = matrix.coo()
    cells = row.long() * matrix.size(1) + col
    assert (cells.diff() >= 0).all()
    return matrix.coalesce().to_dense()


SUBSCRIPTS = [
    2,
    -1,
    np.int64(1),
    T(3),
    slice(None),
    slice(1, 4),
    slice(-2, None),
    slice(3, 1),
    slice(2, 99),
    slice(None, None, 2),
    slice(None, None, -1),
    [],
    [3, 0, 3, -1],
    range(1, 3),
    np.arange(4)[::-1],
    T([4, 1], dtype=torch.int32),
    [True, False, True, True, False],
    np.zeros(5, dtype=bool),
]


@pytest.mark.parametrize("index_dtype", [torch.int64, torch.int32])
@pytest.mark.parametrize("dim", [0, 1, 2])
def test_every_kind_of_subscript(dim, index_dtype, device):
    entries = random_entries(5, 5, value_shape=(5,))
    matrix = entries.sparse(device, index_dtype=index_dtype)
    for item in SUBSCRIPTS:
        positions = np.atleast_1d(np.arange(5)[item.numpy() if torch.is_tensor(item) else item])
        out = matrix[(*[slice(None)] * dim, item)]
        assert_matches(summed(out), entries.dense().index_select(dim, T(positions.tolist()).long()))
        assert out.storage.col().dtype == index_dtype


def test_subscripts_apply_to_an_axis_each(device):
    entries = random_entries()
    matrix, dense = entries.sparse(device), entries.dense()
    assert_matches(summed(matrix[[6, 1], [4, 0]]), dense[[6, 1]][:, [4, 0]])
    assert_matches(summed(matrix[..., 1:]), dense[:, 1:])
    assert_matches(summed(matrix[2:, ...]), dense[2:])
    assert not matrix.set_value(None)[1:, [0]].has_value()


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (7, IndexError, "axis 0 has size 7"),
        (-8, IndexError, "start is -8"),
        ([0, 7], IndexError, "7"),
        ((slice(None), [-6]), IndexError, "-6"),
        ([True], IndexError, r"must be \[7\]"),
        ((0, 0, 0), IndexError, "3 subscripts"),
        ((..., ...), IndexError, "one ellipsis"),
        ([0.5], TypeError, "float32"),
        (None, TypeError, "NoneType"),
        ([[0]], ValueError, "one dimension"),
    ],
)
def test_bad_subscripts(key, error, message, device):
    matrix = random_entries().sparse(device)
    with raises_fault(error, message):
        matrix[key]


@pytest.mark.parametrize("layout", ["coo", "csc"])
def test_selecting_entries(layout, device):
    matrix = random_entries(unique=True).sparse(device)
    ordered = matrix.csc()[2] if layout == "csc" else matrix.storage.value()
    dense, mask = matrix.to_dense(), ordered > 0
    assert torch.equal(summed(matrix.masked_select_nnz(mask, layout)), dense.relu())
    idx = mask.nonzero().squeeze(1).flip(0).repeat(2)
    assert torch.equal(summed(matrix.index_select_nnz(idx, layout)), 2 * dense.relu())


def test_permute(device):
    entries, perm = random_entries(6, 6), torch.randperm(6)
    assert_matches(summed(entries.sparse(device).permute(perm)), entries.dense()[perm][:, perm])
    with pytest.raises(ValueError, match="square"):
        random_entries().sparse().permute(perm)


@pytest.mark.parametrize("index_dtype", [torch.int64, torch.int32])
def test_cat(index_dtype, device):
    entries = [random_entries(4, 3), random_entries(2, 2, nnz=0), random_entries(3, 5)]
    parts = [each.sparse(device, index_dtype=index_dtype) for each in entries]
    dense, pad = [each.dense() for each in entries], torch.nn.functional.pad
    tall = torch.cat([pad(part, (0, 5 - part.size(1))) for part in dense])
    wide = torch.cat([pad(part, (0, 0, 0, 4 - part.size(0))) for part in dense], 1)
    for dim, expected in [(0, tall), (-1, wide), ((0, 1), torch.block_diag(*dense))]:
        out = fastsparse.cat(parts, dim)
        assert_matches(summed(out), expected)
        assert out.storage.col().dtype == index_dtype
    assert fastsparse.cat(parts, [1, 0]).__narrow_diag__((6, 5), (3, 5)) == parts[2]


def test_cat_widens_int32_indices_that_would_overflow():
    index = T([2**31 - 2], dtype=torch.int32)
    part = SparseTensor(row=index * 0, col=index)
    assert fastsparse.cat([part, part], (0, 1)).storage.col().tolist() == [2**31 - 2, 2**32 - 3]


def test_cat_along_values_needs_one_pattern():
    entries = random_entries(value_shape=(2,))
    matrix = entries.sparse()
    assert_matches(summed(fastsparse.cat([matrix, matrix], 2)), entries.dense().repeat(1, 1, 2))
    with pytest.raises(ValueError, match="same entries"):
        fastsparse.cat([matrix, random_entries(value_shape=(2,)).sparse()], 2)


def test_results_keep_the_caches_that_torch_sparse_keeps():
    matrix = random_entries(5, 5).sparse().fill_cache_()
    assert fastsparse.cat([matrix, matrix], (0, 1)).storage.num_cached_keys() == 5
    assert matrix.remove_diag().storage.cached_keys() == ["rowcount", "colcount"]
    assert torch.equal(matrix.t().storage._row, matrix.storage.col().sort()[0])


def test_resize_and_reshape(device):
    entries = random_entries(6, 4)
    matrix, dense = entries.sparse(device), entries.dense()
    assert_matches(summed(matrix.sparse_reshape(-1, 3)), dense.view(8, 3))
    assert_matches(summed(matrix.sparse_reshape(2, -1)), dense.view(2, 12))
    assert matrix.sparse_resize((9, 7)).sparse_resize((6, 4)) == matrix
    with pytest.raises(IndexError):
        matrix.sparse_resize((6, 1))
    with pytest.raises(ValueError, match="cannot become"):
        matrix.sparse_reshape(5, -1)


def rearranged(matrix: SparseTensor, idx: Tensor) -> Tensor:
    square = fastsparse.narrow(matrix, 0, 1, 5).permute(idx).narrow(1, 1, 3)
    joined = fastsparse.cat([square, matrix.masked_select(1, idx > 0)], (0, 1))
    joined = fastsparse.cat([joined, fastsparse.index_select_nnz(joined, idx, "csc")], 1)
    return joined.coalesce().to_dense()


def test_derivatives_and_script():
    matrix, idx = random_entries().sparse(), torch.randperm(5)
    check_derivatives(lambda v: rearranged(matrix.set_value(v, "coo"), idx), matrix.storage.value())
    assert torch.equal(script(rearranged)(matrix, idx), rearranged(matrix, idx))


@pytest.mark.parametrize("field", ["col", "rowptr"])
def test_no_selection_follows_a_bad_index(field, device):
    keep = torch.ones(5, dtype=torch.bool)
    for select in [lambda m: m[:, [0, 1]], lambda m: m[:, keep], lambda m: m[:5].t()]:
        matrix = random_entries().sparse(device)
        getattr(matrix.storage, field)()[5 if field == "rowptr" else 0] = 10**9
        with raises_fault((IndexError, ValueError, RuntimeError), "1000000000"):
            select(matrix)
