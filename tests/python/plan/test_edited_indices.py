"""After an edit and clear_cache_(), every view of a matrix tells the same, edited story."""

import copy
import io
import itertools

import pytest
import torch
from support import assert_matches

from fastsparse import SparseTensor

EDITED = torch.tensor([[1.0, 2, 0], [0, 0, 0], [0, 0, 3]])


def by_rows(device):
    return SparseTensor.from_dense(torch.tensor([1.0, 2, 3], device=device).diag())


BUILDS = {
    "rows": by_rows,
    "pointers": lambda device: by_rows(device).t(),
    "filled": lambda device: by_rows(device).t().fill_cache_(),
    "loaded": lambda device: copy.deepcopy(by_rows(device)),
    "cloned": lambda device: by_rows(device).fill_cache_().clone(),
}
EDITS = {
    "row": lambda s: s.row().data[1].fill_(0),
    "rowptr": lambda s: s.rowptr().data[1].fill_(2),
    "both": lambda s: (s.row(), s.rowptr().data[1].fill_(2), s.row().data[1].fill_(0)),
}


def assert_is(adj, dense):
    (num_rows, num_cols), device = dense.shape, adj.device()
    x = torch.ones(num_cols, num_rows, device=device, requires_grad=True)
    (transposed,) = torch.autograd.grad(adj @ x, x, torch.eye(num_rows, device=device))
    out = adj @ torch.eye(num_cols, device=device)
    for actual in out, transposed.t(), adj.to_dense(), adj.t().to_dense().t():
        assert_matches(actual, dense)
    assert_matches(adj.storage.rowcount(), (dense != 0).sum(1))
    assert_matches(adj.storage.colcount(), (dense != 0).sum(0))


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("build", BUILDS.values(), ids=BUILDS)
def test_an_edit_is_kept_and_reaches_copies(build, edit, device):
    adj = build(device)
    copies = [adj.copy(), adj[:], adj.detach(), SparseTensor.from_storage(copy.copy(adj.storage))]
    others = [adj.clone(), adj.sparse_resize((3, 3)), adj.narrow(0, 0, 3)]
    before = adj.to_dense().cpu()
    for each in copies + others:
        assert_is(each, before)
    edit(adj.storage)
    adj.storage.col().data[2] = 0
    adj.clear_cache_()
    for each in adj, *copies:
        assert_is(each, torch.tensor([[1.0, 2, 0], [0, 0, 0], [3, 0, 0]]))
    for each in others:
        assert_is(each, before)


def test_edits_that_disagree_are_refused():
    adj = by_rows("cpu")
    adj.storage.row()[1], adj.storage.rowptr()[2] = 0, 1
    with pytest.raises(ValueError, match="both edited"):
        adj.clear_cache_()


def test_an_edit_of_col_that_torch_counts_reaches_the_gradient():
    adj = by_rows("cpu")
    x = torch.ones(3, requires_grad=True)
    (adj @ x).sum().backward()
    adj.storage.col()[2] = 0
    assert torch.autograd.grad((adj @ x).sum(), x)[0].tolist() == [4, 2, 0]


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_saving_keeps_an_edit(edit):
    adj = by_rows("cpu")
    edit(adj.storage)
    torch.save(adj, file := io.BytesIO())
    assert_is(torch.load(io.BytesIO(file.getvalue())), EDITED)


@pytest.mark.parametrize("rows", [("_row", [0, 3]), ("_rowptr", [0, 1, 1, 1, 2])])
@pytest.mark.parametrize("build", BUILDS.values(), ids=BUILDS)
def test_fields_may_be_assigned_in_any_order(build, rows):
    tensors = [rows, ("_col", [1, 0]), ("_value", [5.0, 6.0])]
    fields = [(name, torch.tensor(each)) for name, each in tensors] + [("_sparse_sizes", (4, 2))]
    for order in itertools.permutations(fields):
        adj = build("cpu")
        untouched, dense = adj.copy(), adj.clone().to_dense()
        for name, field in order:
            setattr(adj.storage, name, field)
        assert_is(adj.clear_cache_(), torch.tensor([[0, 5.0], [0, 0], [0, 0], [6, 0]]))
        assert_is(untouched, dense)


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("build", BUILDS.values(), ids=BUILDS)
def test_an_edit_in_inference_mode_is_kept_for_training(build, edit):
    adj = build("cpu")
    with torch.inference_mode():
        edit(adj.storage)
        assert len(adj.clear_cache_().fill_cache_().storage.cached_keys()) == 5
    assert_is(adj, EDITED)


def test_a_matrix_built_in_inference_mode_from_ordinary_tensors_trains():
    row, col, value = torch.tensor([0, 0, 2]), torch.tensor([0, 1, 2]), torch.tensor([1.0, 2, 3])
    with torch.inference_mode():
        adj = SparseTensor(row=row, col=col, value=value)
    assert_is(adj, EDITED)
