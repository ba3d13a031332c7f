"""Whatever is edited and when, every result of a matrix describes one graph."""

import copy
import ctypes
import io
import itertools
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import assert_matches, counting_calls, raises_fault, script, trace
from torch.utils import _pytree as pytree
from torch.utils.flop_counter import FlopCounterMode

import fastsparse
from fastsparse import SparseModule, SparseTensor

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
    row, rowptr = adj.storage.row(), adj.storage.rowptr()
    row[1], rowptr[2] = 0, 1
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


def move_the_second_entry_up(adj):
    adj.storage.row().numpy()[1] = 0


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_the_constructor_copies(mode, device):
    with mode():
        edge_index = torch.tensor([[0, 0, 2], [0, 1, 2]], device=device)
        torch_csr = EDITED.to(device).to_sparse_csr()
        matrices = [
            SparseTensor.from_edge_index(edge_index, None, (3, 3), True, True),
            SparseTensor.from_torch_sparse_csr_tensor(torch_csr, False),
        ]
        edge_index.zero_(), torch_csr.col_indices().zero_()
    for adj in matrices:
        assert_is(adj, (EDITED != 0).float())


def test_given_caches_cannot_describe_another_graph():
    row, col, value = SparseTensor.from_dense(EDITED).coo()
    wrong = {name: torch.zeros(3, dtype=torch.int64) for name in ("rowcount", "colcount")}
    storage = fastsparse.SparseStorage(
        row, torch.arange(4), col, value, None, **wrong, is_sorted=True, trust_data=True
    )
    storage._colcount = wrong["colcount"]
    assert storage.cached_keys() == ["rowcount", "colcount"]
    adj = SparseTensor.from_storage(storage)
    assert_is(adj, torch.zeros(3, 3).index_put(adj.coo()[:2], value))


def test_a_gradient_is_that_of_the_graph_in_the_forward_pass():
    adj, x = by_rows("cpu"), torch.ones(3, requires_grad=True)
    col = adj.storage.col()
    out = adj @ x
    col.zero_()
    assert (adj @ x).tolist() == [1, 2, 3]
    assert torch.autograd.grad(out.sum(), x)[0].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "hold", [lambda t: t, lambda t: t[1:], lambda t: t.data, torch.Tensor.numpy, torch.from_dlpack]
)
def test_written_indices_are_compared_only_while_a_caller_holds_them(hold):
    adj, x = by_rows("cpu"), torch.ones(3)

    def comparisons():
        with counting_calls() as calls:
            adj @ x
        return calls["_same_indices"]

    assert comparisons() == 0
    held = hold(adj.storage.col())
    held[-1] = 2
    assert [comparisons(), comparisons()] == [1, 1]
    del held
    assert [comparisons(), comparisons()] == [1, 0]


@pytest.mark.parametrize("place", [SparseTensor.clone, SparseTensor.share_memory_])
def test_indices_that_are_only_read_are_not_compared(place):
    adj, x = place(by_rows("cpu")), torch.ones(3)
    row, col, _ = adj.coo()
    with counting_calls() as calls:
        assert (adj @ x.index_add(0, row, x[col])).tolist() == [2, 4, 6]
    assert calls["_same_indices"] == 0


@pytest.mark.parametrize("place", [SparseTensor.clone, SparseTensor.share_memory_])
@pytest.mark.parametrize(
    "write",
    [
        lambda col: torch.from_dlpack(col).zero_(),
        lambda col: col.untyped_storage().fill_(0),
        lambda col: ctypes.memset(col.data_ptr(), 0, col.nbytes),
        lambda col: col.share_memory_().zero_(),
        lambda col: setattr(col, "data", col[:1].expand(3)),
        lambda col: torch.mul(col, 0, out=col),
    ],
)
def test_no_way_to_write_reaches_the_plan(write, place):
    adj = place(by_rows("cpu").fill_cache_())
    old_plan = adj.storage._plan
    write(adj.storage.col())
    assert old_plan.col.tolist() == [0, 1, 2]
    assert_is(adj, torch.tensor([[1.0, 0, 0], [2, 0, 0], [3, 0, 0]]))


def test_the_leaves_of_a_loaded_matrix_are_watched():
    adj = copy.deepcopy(by_rows("cpu"))
    rowptr = pytree.tree_leaves(adj)[0]
    adj.fill_cache_()
    rowptr[1] = 2
    assert_is(adj, EDITED)


def test_loading_keeps_the_memory_unless_the_file_holds_it_twice():
    state = by_rows("cpu").storage.__getstate__()
    for is_held in False, True:
        loaded, storage = copy.deepcopy(state), object.__new__(fastsparse.SparseStorage)
        address, held = loaded["_col"].data_ptr(), loaded["_col"] if is_held else None
        storage.__setstate__(loaded)
        del loaded
        assert (storage._plan.col.data_ptr() == address) == (held is None)


class Holder(torch.nn.Module):
    def __init__(self, adj):
        super().__init__()
        self.adj = adj

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.adj.matmul(x) + 10 * self.adj.to_dense(None)


def exported(module, x):
    return torch.export.export(module, (x,)).module()


@pytest.mark.parametrize("record", [trace, lambda module, _: script(module), exported])
def test_a_recorded_holder_keeps_the_graph_of_that_time(record):
    adj, x = by_rows("cpu"), torch.eye(3)
    row, col, _ = adj.coo()
    move_the_second_entry_up(adj)
    recorded = record(Holder(adj), x)
    assert_matches(recorded(x), 11 * EDITED)
    row.fill_(2), col.fill_(0)
    adj.clear_cache_()
    assert_matches(recorded(x), 11 * EDITED)


class Product(torch.nn.Module):
    def forward(self, adj, x):
        return adj.matmul(x)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_takes_an_edited_matrix(strict):
    example, adj, x = by_rows("cpu"), by_rows("cpu"), torch.eye(3)
    held = example.coo()
    program = torch.export.export(Product(), (example, x), strict=strict).module()
    assert_matches(program(adj, x), held[2].diag())
    move_the_second_entry_up(adj)
    assert_matches(program(adj, x), EDITED)


def test_a_module_follows_any_edit_of_its_buffers():
    module = SparseModule(by_rows("cpu"))
    held = module().fill_cache_()
    module.rowptr.numpy()[1] = 2
    for adj in held, module():
        assert_is(adj, EDITED)


def test_sorted_indices_keep_their_own_copy(device):
    edge_index = torch.tensor([[0, 1, 2], [0, 0, 1]], device=device)
    groups, edges = (
        fastsparse.SortedIndex(edge_index[1]),
        fastsparse.SortedEdges(edge_index, (3, 2)),
    )
    edge_index.fill_(1)
    x = torch.tensor([[1.0], [2], [4]], device=device, requires_grad=True)
    for out in fastsparse.scatter_sum(x, groups, 0), fastsparse.aggregate(edges, x, 0 * x.detach()):
        assert out.tolist() == [[3], [4]]
        assert torch.autograd.grad(out, x, out)[0].tolist() == [[3], [3], [4]]


def test_a_gpu_follows_versions_and_reports_other_edits(pretend):
    adj = by_rows("cpu")
    row = adj.storage.row()
    row[1] = 0
    assert_is(adj, EDITED)
    row.data[1] = 1
    with raises_fault(ValueError, "no version counts the edit"):
        adj @ torch.ones(3)
    assert_is(adj.clear_cache_(), torch.tensor([1.0, 2, 3]).diag())
    assert pretend.host_waits == 0


def test_a_cuda_graph_reads_what_is_lent_and_keeps_it_alive(pretend):
    adj = by_rows("cpu")
    read = [weakref.ref(each) for each in (adj.storage._plan, *adj.coo()[:2])]
    adj.storage.row().data[1] = 0
    with pretend.capturing():
        assert_matches(adj @ torch.eye(3), EDITED)
    assert_is(adj.clear_cache_(), EDITED)
    assert all(each() is not None for each in read)


def test_a_cuda_graph_of_a_filled_module_reads_its_caches_and_checks_its_buffers(pretend):
    module = SparseModule(by_rows("cpu"))
    module().fill_cache_()
    with pretend.capturing(), counting_calls() as calls:
        (module() @ torch.ones(3, requires_grad=True)).sum().backward()
    assert (calls["csr2csc"], calls["_require_unedited"]) == (0, 2)


def test_a_matrix_made_in_a_mode_does_not_stand_on_a_modules_buffers():
    module = SparseModule(by_rows("cpu"))
    with FlopCounterMode(display=False):
        normalized = fastsparse.gcn_norm(module(), add_self_loops=False)
    module.col.zero_()
    assert_is(normalized, torch.eye(3))


def test_an_edit_under_a_dispatch_mode_is_kept():
    adj = by_rows("cpu")
    with FlopCounterMode(display=False):
        adj.storage.row()[1] = 0
        assert_matches(adj.clear_cache_() @ torch.eye(3), EDITED)
    assert_is(adj, EDITED)


def test_compiled_code_keeps_a_loan_and_the_graph_of_its_forward_pass():
    def scale_and_multiply(adj, x):
        return adj.mul_(torch.full((3, 1), 2.0)).matmul(x)

    adj, x = by_rows("cpu"), torch.ones(3, requires_grad=True)
    col = adj.storage.col()
    torch.compiler.reset()
    out = torch.compile(scale_and_multiply, backend="aot_eager", fullgraph=True)(adj, x)
    col.numpy()[:] = 0
    assert torch.autograd.grad(out.sum(), x)[0].tolist() == [2, 4, 6]
    assert adj.sum(0).tolist() == [12, 0, 0]


def test_threads_may_read_one_matrix():
    adj, x = by_rows("cpu"), torch.ones(3)

    def read(_):
        return all((adj.coo()[1] + adj @ x).tolist() == [1, 3, 5] for _ in range(200))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert all(threads.map(read, range(4)))
    finally:
        sys.setswitchinterval(interval)
