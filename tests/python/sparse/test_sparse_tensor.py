import copy
import io
import pickle

import numpy as np
import pytest
import torch
from support import assert_matches, check_derivatives, raises_fault, random_entries

from fastsparse import SparseTensor

T = torch.tensor


def summed(adj):
    return adj.coalesce().to_dense()


@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64], ids=str)
def test_construction_sorts_and_keeps_duplicates(index_dtype, device):
    entries = random_entries(nnz=40)
    order = (entries.row * 5 + entries.col).argsort(stable=True)
    adj = entries.sparse(device, index_dtype=index_dtype)
    for actual, expected in zip(adj.coo(), entries[:3], strict=True):
        assert_matches(actual, expected[order])
    assert adj.storage.col().dtype == index_dtype
    assert not adj.is_coalesced()
    assert_matches(summed(adj), entries.dense())


def test_values_of_sorted_input_are_not_copied():
    row, col, value = T([0, 0, 2]), T([1, 3, 0]), torch.ones(3)
    adj = SparseTensor(row=row, col=col, value=value)
    assert adj.sizes() == [3, 4]
    assert adj.storage.value() is value
    assert adj.copy().storage.value() is value
    assert adj.clone().storage.value().data_ptr() != value.data_ptr()


def test_input_as_users_have_it():
    expected = [[0, 2], [1, 0]]
    value = T([1, 0, 2, 0])[::2]
    for adj in [
        SparseTensor(row=T([1, 0], dtype=torch.int32), col=T([0, 1]), value=value),
        SparseTensor(row=T([1, 0]), col=T([0, 1]), value=value, is_sorted=True),
        SparseTensor(row=T([1, 0]), col=T([0, 1]), value=value, sparse_sizes=(np.int64(2), T(2))),
        SparseTensor.from_edge_index(T([[1, 0], [0, 1]]).t(), value, (None, 2)),
        SparseTensor(rowptr=T([0, 1, 2]), col=T([1, 0]), value=value.flip(0)),
    ]:
        assert (adj @ torch.eye(2)).tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"row": T([0, 2])}, IndexError, r"row\[1\] is 2, outside the valid range \[0, 1\]"),
        ({"col": T([-1, 0])}, IndexError, r"col\[0\] is -1"),
        ({"row": T([0.0, 1.0])}, TypeError, "row has dtype"),
        ({"row": [0, 1]}, TypeError, "row must be a Tensor"),
        ({"row": T([0])}, ValueError, "row has 1 elements"),
        ({"row": T([[0, 1]])}, ValueError, "one dimension"),
        ({"row": None}, ValueError, "row or rowptr"),
        ({"row": None, "rowptr": T([0, 3, 2])}, ValueError, r"rowptr\[1\] is 3"),
        ({"rowptr": T([0, 2, 2])}, ValueError, "different matrices"),
        ({"value": torch.ones(3)}, ValueError, "there are 2 entries"),
        ({"value": torch.ones(2, device="meta")}, ValueError, "value is on meta"),
        ({"sparse_sizes": (2, -2)}, ValueError, "negative"),
    ],
)
def test_bad_construction(arguments, error, message):
    with pytest.raises(error, match=message):
        SparseTensor(**{"row": T([0, 1]), "col": T([1, 0]), "sparse_sizes": (2, 2)} | arguments)


def test_a_huge_empty_matrix_needs_no_memory(device):
    size = 2**50
    index = T([[size - 1, 0, size - 1], [3, size - 1, 3]], device=device)
    adj = SparseTensor.from_edge_index(index, T([1, 2, 3], device=device)).coalesce().t()
    assert [part.tolist() for part in adj.coo()] == [[3, size - 1], [size - 1, 0], [4, 2]]


def test_transpose_and_csc(device):
    entries = random_entries(unique=True, value_shape=(2,))
    adj = entries.sparse(device)
    assert_matches(adj.t().to_dense(), entries.dense().transpose(0, 1))
    expected = entries.dense().to_sparse_csc(dense_dim=1)
    for actual, part in zip(
        adj.csc(), (expected.ccol_indices(), expected.row_indices(), expected.values()), strict=True
    ):
        assert_matches(actual, part)
    assert_matches(adj.set_value(adj.csc()[2], "csc").to_dense(), entries.dense())


def test_reductions_and_scaling(device):
    entries = random_entries()
    adj, dense = entries.sparse(device), entries.dense()
    assert_matches(adj.sum(), dense.sum())
    for dim, shape in enumerate([(1, 5), (7, 1)]):
        assert_matches(adj.sum(dim), dense.sum(dim))
        assert_matches(
            adj.set_value(None).sum(dim - 2),
            entries._replace(value=torch.ones(16)).dense().sum(dim),
        )
        factor = torch.randn(shape, dtype=torch.float64)
        assert_matches(summed(factor.to(device) * adj), dense * factor)
    with pytest.raises(ValueError, match=r"must be \[7, 1, ...\]"):
        adj.mul(torch.ones(7, 5, device=device))


def test_to_symmetric(device):
    entries = random_entries()
    square = entries._replace(sizes=(7, 7)).dense()
    assert_matches(entries.sparse(device).to_symmetric().to_dense(), square + square.t())
    pattern = entries.sparse(device, has_value=False).to_symmetric()
    assert_matches(pattern.to_dense(), ((square + square.t()) != 0).double())


def test_gradients_flow_through_structure(device):
    entries = random_entries()

    def pipeline(value):
        adj = entries._replace(value=value).sparse(device).t().to_symmetric().fill_diag(2.0)
        return adj.mul(adj.sum(1).unsqueeze(1)).to_dense()

    check_derivatives(pipeline, entries.value)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
def test_conversions(layout, device):
    entries = random_entries(unique=True)
    adj, dense = entries.sparse(device), entries.dense()
    assert_matches(SparseTensor.from_dense(dense.to(device)).to_dense(), dense)
    converted = getattr(adj, f"to_torch_sparse_{layout}_tensor")()
    assert_matches(converted.to_dense(), dense)
    if layout != "csc":
        back = getattr(SparseTensor, f"from_torch_sparse_{layout}_tensor")(converted)
        assert_matches(back.to_dense(), dense)
    matrix = adj.to_scipy(layout)
    assert matrix.format == layout
    assert_matches(SparseTensor.from_scipy(matrix).to_dense(), dense)


@pytest.mark.parametrize(
    "method", ["to_dense", "to_torch_sparse_coo_tensor", "to_torch_sparse_csr_tensor", "t"]
)
def test_no_conversion_hands_on_a_bad_index(method, device):
    adj = random_entries().sparse(device)
    adj.storage.col()[0] = 10**9
    with raises_fault(IndexError, "is 1000000000"):
        getattr(adj, method)()


def test_to(device):
    adj = random_entries().sparse()
    assert adj.to("cpu") is adj
    moved = adj.to(device, torch.float16, True)
    assert (moved.device(), moved.dtype(), moved.storage.col().dtype) == (
        device,
        torch.half,
        torch.long,
    )
    assert adj.to(torch.ones(1)).dtype() == torch.float32
    assert adj.to("meta").storage.rowptr().is_meta
    assert adj.set_value(None).to(torch.float64).dtype() == torch.float32


def saved_and_loaded(adj, zipped=True):
    buffer = io.BytesIO()
    torch.save(adj, buffer, _use_new_zipfile_serialization=zipped)
    buffer.seek(0)
    # From 2.16 on, torch refuses weights_only for any file in the older container.
    return torch.load(buffer, weights_only=zipped or torch.__version__ < "2.16")


@pytest.mark.parametrize(
    "round_trip",
    [
        copy.deepcopy,
        lambda adj: pickle.loads(pickle.dumps(adj)),
        saved_and_loaded,
        lambda adj: saved_and_loaded(adj, zipped=False),
    ],
)
def test_saving(round_trip, device):
    entries = random_entries()
    loaded = round_trip(entries.sparse(device).fill_cache_())
    assert loaded.storage.cached_keys() == []
    assert_matches(
        loaded.t() @ torch.eye(7, dtype=torch.float64, device=device), entries.dense().t()
    )


def test_format_1_stays_readable_and_a_later_one_is_refused():
    state = {
        "_format": 1,
        "_row": None,
        "_rowptr": T([0, 1]),
        "_col": T([1]),
        "_value": T([4.0]),
        "_sparse_sizes": (1, 2),
    }
    adj = SparseTensor.eye(1)
    assert adj.storage.__getstate__().keys() == state.keys()
    adj.storage.__setstate__(state)
    assert adj.to_dense().tolist() == [[0, 4]]
    with pytest.raises(ValueError, match="format 2"):
        adj.storage.__setstate__(state | {"_format": 2})
