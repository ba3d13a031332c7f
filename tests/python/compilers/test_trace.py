"""Traced sizes follow the input, and what was plain PyTorch in the originals loads without us."""

import io

import deployed
import pytest
import torch
from support import assert_matches, run_python, script, small_integers, trace
from torch import Tensor

import fastsparse
from fastsparse import SortedIndex
from fastsparse._replaces import decompositions

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


def reloaded(program):
    torch.jit.save(program, file := io.BytesIO())
    file.seek(0)
    return torch.jit.load(file)


@pytest.mark.parametrize(
    "name", ["scatters", "inferred_sizes", "batches", "segments", "products", "structure"]
)
def test_sizes_follow_the_input(name):
    model = deployed.Model(getattr(deployed, name))
    traced = reloaded(trace(model, *deployed.inputs(5, 12, batch=1)))
    for sizes in [(3, 7, 2), (9, 30, 4)]:
        args = deployed.inputs(*sizes)
        torch.testing.assert_close(traced(*args), model(*args))


def test_a_trace_that_built_a_sorted_matrix_still_sorts():
    def model(edges, x):
        return fastsparse.SparseTensor(row=edges[0], col=edges[1], sparse_sizes=(3, 3)) @ x

    edges, x = torch.tensor([[0, 1, 2], [2, 0, 1]]), torch.randn(3, 2)
    assert torch.equal(trace(model, edges, x)(edges.flip(1), x), model(edges, x))


def through_the_aliases(x: Tensor, e: Tensor, edges: Tensor) -> Tensor:
    size = x.size(0)
    out = decompositions.scatter_add(e, edges[0], dim=0, dim_size=size)
    out = out + decompositions.scatter_mean(e, edges[1], 0, out=x.clone())
    out = out + decompositions.scatter_std(e, edges[1], 0, dim_size=size)

    return out + decompositions.spmm(edges, e[:, 0], size, size, x) + fastsparse.eye(3)[1]


def converted(x: Tensor, e: Tensor, edges: Tensor) -> Tensor:
    coo = decompositions.to_torch_sparse(edges, e[:, 1], x.size(0), x.size(0))
    return through_the_aliases(x, e, edges) + fastsparse.from_torch_sparse(coo)[1].sum()


@pytest.mark.slow
def test_what_was_plain_pytorch_loads_with_torch_alone(tmp_path):
    example, args = deployed.inputs(5, 12)[:3], deployed.inputs(8, 20)[:3]

    def pooled(x, e, edges):
        return through_the_aliases(x, e, edges) + decompositions.scatter(
            e, edges[0], 0, None, x.size(0)
        )

    programs = {script(converted): converted, trace(pooled, *example): pooled}
    for number, (program, function) in enumerate(programs.items()):
        program.save(str(tmp_path / f"{number}.jit"))
        torch.save((args, function(*args)), tmp_path / f"{number}.pt")
    code = f"""
import sys, torch
for number in range(2):
    args, expected = torch.load(f"{tmp_path}/{{number}}.pt")
    torch.testing.assert_close(torch.jit.load(f"{tmp_path}/{{number}}.jit")(*args), expected)
print("fastsparse" in sys.modules)
"""
    assert run_python(code) == "False"


@pytest.mark.parametrize("name", ["scatter_sum", "scatter_mean", "scatter_std"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int16], ids=str)
@pytest.mark.parametrize("shape", [(6,), (2, 6), (1, 6, 3), (2, 1, 1), (2, 6, 3)], ids=str)
def test_the_plain_forms_give_our_results(name, dtype, shape, device):
    scripted, ours = script(getattr(decompositions, name)), getattr(fastsparse, name)
    src = small_integers(2, 6, 3, dtype=dtype).to(device)
    index = torch.randint(4, shape, dtype=torch.int32, device=device)
    assert_matches(scripted(src, index, 1), ours(src, index, 1).cpu())
    out = ours(src, index, 1, None, 5).abs() + 1
    assert_matches(scripted(src, index, -2, out.clone()), ours(src, index, -2, out.clone()).cpu())
    for bad in -1, 5:
        with pytest.raises(Exception, match=r"out of bounds|outside the valid range"):
            scripted(src, index.fill_(bad), 1, None, 5)


def with_a_sorted_index(src: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    groups = SortedIndex(index, 5)
    return decompositions.scatter_sum(src, groups, 0), fastsparse.scatter_max(src, groups, 0)[1]


def test_a_sorted_index_in_a_script(device):
    src, index = small_integers(9, 2).to(device), torch.randint(4, (9,), device=device)
    torch.testing.assert_close(
        *(f(src, index) for f in (script(with_a_sorted_index), with_a_sorted_index))
    )
