import importlib
import inspect
import io
import pickle
from unittest import mock

import pytest
import torch
from support import (
    assert_matches,
    check_derivatives,
    counting_transposes,
    random_entries,
    run_python,
)

import fastsparse
import torch_scatter
import torch_sparse
from fastsparse._replaces import decompositions

pytestmark = pytest.mark.skipif(
    torch_sparse.SparseTensor is not fastsparse.SparseTensor,
    reason="the original torch_sparse is installed",
)
T = torch.tensor


@pytest.mark.parametrize("package", [torch_sparse, torch_scatter])
def test_top_level_names_are_ours(package):
    for name in set(package.__all__) - {"__version__"}:
        alias, ours = getattr(package, name), getattr(fastsparse, name)
        if alias is not ours:
            assert alias is getattr(decompositions, name)
            assert inspect.signature(alias) == inspect.signature(ours)


def test_submodules_hide_behind_functions():
    products = importlib.import_module("torch_sparse.matmul")
    assert torch_sparse.matmul is products.matmul
    assert torch_scatter.scatter is importlib.import_module("torch_scatter.scatter").scatter
    matrix, x = random_entries().sparse(), torch.randn(5, 2, dtype=torch.float64)
    assert torch.equal(products.spmm(matrix, x, "max"), products.spmm_max(matrix, x)[0])
    assert torch_scatter.composite.softmax.scatter_softmax is fastsparse.scatter_softmax
    for package in ("torch_sparse", "torch_scatter"):
        assert torch.float32 in importlib.import_module(f"{package}.testing").grad_dtypes


@pytest.mark.parametrize(
    "name",
    [name for name in torch_scatter.__all__ if hasattr(torch.ops.torch_scatter, name)],
)
def test_scatter_operators(name):
    src = torch.randn(3, dtype=torch.float64)
    index = T([0, 1, 1, 3] if name.endswith("csr") else [0, 2, 2])
    rest = {"scatter": (0, None, None), "segment": (None, None), "gather": (None,)}
    rest = (None,) if name.endswith("csr") else rest[name.split("_")[0]]
    operator = getattr(torch.ops.torch_scatter, name)
    torch.testing.assert_close(operator(src, index, *rest), getattr(fastsparse, name)(src, index))
    check_derivatives(lambda x: operator(x, index, *rest), src)


def test_an_operator_writes_to_out():
    out = torch.ones(2)
    torch.ops.torch_scatter.scatter_sum(torch.ones(3), T([1, 0, 1]), 0, out, None)
    assert out.tolist() == [2, 3]


def test_product_operators():
    ops, matrix = torch.ops.torch_sparse, random_entries().sparse()
    csr, x = matrix.csr(), torch.randn(5, 2, dtype=torch.float64)
    assert torch.equal(ops.spmm_mean(None, *csr, None, None, None, x), matrix.matmul(x, "mean"))
    assert torch.equal(ops.spmm_min(*csr, x)[0], matrix.matmul(x, "min"))
    assert torch.equal(ops.spmm_max(*csr, x)[0], matrix.matmul(x, "max"))
    gradient = torch.func.grad(lambda x: ops.spmm_sum(None, *csr, None, None, x).sum())(x)
    assert_matches(gradient, matrix.sum(0).unsqueeze(1).expand(5, 2))
    assert ops.cuda_version() == torch.ops.torch_scatter.cuda_version() != 0


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_product_operators_cast_values_to_a_half_operand(reduce, device):
    matrix, x = random_entries().sparse(device, torch.float32), torch.randn(5, 2).half().to(device)
    caches = [None] * {"sum": 2, "mean": 3}.get(reduce, 0)
    operator = getattr(torch.ops.torch_sparse, f"spmm_{reduce}")
    out = operator(None, *matrix.csr(), *caches, x) if caches else operator(*matrix.csr(), x)[0]
    assert torch.equal(out, matrix.matmul(x, reduce))


def test_a_product_operator_transposes_each_pattern_once():
    x, shared_order = torch.randn(5, 1, requires_grad=True), torch.arange(16)
    for matrix in (random_entries().sparse(has_value=False) for _ in range(2)):
        expected = matrix.sum(0)
        with counting_transposes() as count:
            for _ in range(3):
                out = torch.ops.torch_sparse.spmm_sum(None, *matrix.csr(), None, shared_order, x)
                assert_matches(torch.autograd.grad(out.sum(), x)[0].view(-1), expected)
        assert count() == 1


@pytest.mark.parametrize("k", [-9, -2, 0, 1, 4])
def test_non_diag_mask(k):
    matrix = random_entries(unique=True).sparse().remove_diag(k)
    mask = torch.ops.torch_sparse.non_diag_mask(*matrix.coo()[:2], 7, 5, k)
    row, col, _ = matrix.set_diag(k=k).coo()
    assert torch.equal(mask, col != row + k)


def saved_by_torch_sparse(**fields):
    """A file with the original's class names and fields, caches included."""
    caches = dict.fromkeys(["_rowptr", "_rowcount", "_colptr", "_colcount", "_csr2csc", "_csc2csr"])
    matrix_class = type("SparseTensor", (), {"__module__": "torch_sparse.tensor"})
    storage_class = type("SparseStorage", (), {"__module__": "torch_sparse.storage"})
    matrix, file = matrix_class(), io.BytesIO()
    matrix.storage = storage_class()
    vars(matrix.storage).update(caches, _row=T([0, 1, 1]), _col=T([2, 0, 1]), _sparse_sizes=(2, 3))
    vars(matrix.storage).update({"_value": T([1.0, 2.0, 3.0])} | fields)
    with (
        mock.patch("torch_sparse.tensor.SparseTensor", matrix_class),
        mock.patch("torch_sparse.storage.SparseStorage", storage_class),
    ):
        torch.save(matrix, file)
    file.seek(0)
    return file


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize(
    "fields", [{}, {"_row": None, "_rowptr": T([0, 1, 3])}, {"_csr2csc": T([99, -1, 99])}]
)
def test_files_of_torch_sparse_load(fields, weights_only):
    matrix = torch.load(saved_by_torch_sparse(**fields), weights_only=weights_only)
    assert matrix.storage.cached_keys() == []
    assert matrix.t().to_dense().tolist() == [[0, 2], [0, 3], [1, 0]]


@pytest.mark.parametrize(
    "fields",
    [
        {"_col": T([2, 0, 10**12])},
        {"_row": T([0, 1, -5])},
        {"_row": None, "_rowptr": T([0, 10**12, 3])},
        {"_value": T([1.0])},
        {"_sparse_sizes": (1, 3)},
        {"_col": "text"},
    ],
)
def test_a_tampered_file_raises(fields):
    for use in [
        lambda matrix: matrix @ torch.ones(3, 2),
        lambda matrix: matrix.to_dense(),
        lambda matrix: matrix.to_torch_sparse_csr_tensor(),
        lambda matrix: matrix[:, [0]],
    ]:
        with pytest.raises((IndexError, ValueError, TypeError, pickle.UnpicklingError)):
            use(torch.load(saved_by_torch_sparse(**fields), weights_only=True))


@pytest.mark.slow
def test_importing_is_light_and_works_in_a_spawned_worker(tmp_path):
    (tmp_path / "matrix.pt").write_bytes(saved_by_torch_sparse().getvalue())
    (tmp_path / "torch_sparse").mkdir()  # as an uninstall may leave it
    code = f"""
import multiprocessing, sys, torch, fastsparse
matrix = torch.load({str(tmp_path / "matrix.pt")!r}, weights_only=True)
import torch_scatter.composite.softmax, torch_sparse.matmul
print([name for name in ("scipy", "torch_geometric", "torch._dynamo") if name in sys.modules])
with multiprocessing.get_context("spawn").Pool(1) as pool:
    print(pool.apply(eval, ("__import__('torch_sparse').sum(a).item()", {{"a": matrix}})))
"""
    assert run_python(code, path=[tmp_path]).split() == ["[]", "6.0"]


def test_aliases_give_way_to_originals_later_on_the_path(tmp_path):
    for name in ("torch_sparse", "torch_scatter"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("from .utils import origin")
        (tmp_path / name / "utils.py").write_text("origin = 'original'")
    code = "import sys, torch_sparse as a, torch_scatter as b\n"
    code += "print(a.origin, b.origin, 'fastsparse' in sys.modules)"
    assert run_python(code, path=[tmp_path]) == "original original False"
