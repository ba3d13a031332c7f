"""The programs in `saved/`, which each release wrote with PyTorch 2.10.

Those files stand for what users have on disk, so they are never written again. To add the files of
a later release, run this module under that release with the name of a new folder.
"""

import io
import sys
import zipfile
from pathlib import Path

import torch
from torch import Tensor

import fastsparse
from fastsparse import SortedEdges, SortedIndex, SparseModule, SparseTensor

DENSE = torch.tensor([[0, 2.0, 0, 1], [1, 0, -3, 0], [0, 0, 0, 0], [4, 5, 0, 6]])


class TakesAMatrix(torch.nn.Module):
    def forward(self, adj: SparseTensor, x: Tensor) -> Tensor:
        return adj.matmul(x) + adj.t().matmul(x, "mean") + fastsparse.dot_attention(adj, x, x, x)


class BuildsAMatrix(torch.nn.Module):
    def forward(self, edge_index: Tensor, weight: Tensor, x: Tensor) -> Tensor:
        adj = SparseTensor(edge_index[0], None, edge_index[1], weight, (4, 4), False, False)
        return adj.matmul(x) + adj.t().matmul(x, "mean") + fastsparse.dot_attention(adj, x, x, x)


class HoldsAMatrix(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.adj = SparseTensor.from_dense(DENSE)

    def forward(self, x: Tensor) -> Tensor:
        adj = self.adj
        return adj.matmul(x) + adj.t().matmul(x, "mean") + fastsparse.dot_attention(adj, x, x, x)


class CallsPrivateOperators(torch.nn.Module):
    def forward(self, adj: SparseTensor, x: Tensor) -> Tensor:
        pattern, edge_attr = adj.set_value(None, "coo"), x[adj.storage.row()]
        sums = fastsparse.aggregate(pattern, x, edge_attr, "mul")
        maxima = fastsparse.aggregate(pattern, x, edge_attr, "add", False, "max")
        index = torch.tensor([[0, 1], [3, 1], [0, 2], [3, 0]])
        by_element = fastsparse.scatter_softmax(x, index, 0, 4)
        by_element = by_element + fastsparse.scatter_sum(x, index, 0, None, 4)
        by_element = by_element + fastsparse.scatter_max(x, index, 0, None, 4)[0]
        by_element = by_element + fastsparse.scatter_std(x, index, 0, None, 4, True)
        if torch.jit.is_scripting():
            return sums + maxima + by_element + adj.spspmm(adj, "sum").to_dense(None) @ x
        return sums + maxima + by_element + adj.to_dense() @ adj.matmul(x)


class TakesSortedIndices(torch.nn.Module):
    def forward(self, groups: SortedIndex, edges: SortedEdges, x: Tensor) -> Tensor:
        edge_attr = torch.arange(14.0).view(7, 2)
        messages = fastsparse.aggregate(edges, x, edge_attr, "mul")
        return fastsparse.scatter_mean(x, groups, 0) + messages


class PickledWhole(torch.nn.Module):
    """`torch.save(model)` names the class of each attribute, and each function that one holds."""

    def __init__(self):
        super().__init__()
        row, col, _ = SparseTensor.from_dense(DENSE).coo()
        self.adj = SparseModule(SparseTensor.from_dense(DENSE), trainable=True)
        self.groups = SortedIndex(torch.tensor([2, 0, 2, 1]), 4)
        self.edges = SortedEdges(torch.stack([col, row]).flip(1), (4, 4))
        self.functions = [fastsparse.matmul, fastsparse.scatter_mean, fastsparse.aggregate]
        self.others = [getattr(fastsparse, name) for name in fastsparse.__all__ if name[0] != "_"]

    def forward(self, x):
        matmul, scatter_mean, aggregate = self.functions
        edge_attr = torch.arange(14.0).view(7, 2)
        messages = aggregate(self.edges, x, edge_attr, "mul")
        return matmul(self.adj(), x) + scatter_mean(x, self.groups, 0) + messages


def expected(dense, x):
    """What each of the first three modules computes."""
    is_stored = dense != 0
    scores = (x @ x.t() / x.size(1) ** 0.5).masked_fill(~is_stored, -1e30)
    mean = dense.t() @ x / is_stored.sum(0).clamp(min=1)[:, None]
    return dense @ x + mean + (scores.softmax(1) * is_stored) @ x


def _save_scripted(module, path):
    """Leaves out the debug records, which hold the paths of the source files."""
    torch.jit.save(module, buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            if not name.endswith(".debug_pkl"):
                is_code = name.endswith(".py")
                target.writestr(name, source.read(name), zipfile.ZIP_DEFLATED if is_code else None)


def _save_exported(module, args, path):
    program = torch.export.export(module, args)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(program, buffer := io.BytesIO())
    path.write_bytes(buffer.getvalue())


def write(folder):
    folder.mkdir()
    adj, x = SparseTensor.from_dense(DENSE), torch.ones(4, 2)
    row, col, weight = adj.coo()
    torch.save([adj, adj.t(), adj.set_value(None)], folder / "matrices.pt")
    _save_exported(TakesAMatrix(), (adj, x), folder / "takes.pt2")
    _save_exported(BuildsAMatrix(), (torch.stack([row, col]), weight, x), folder / "builds.pt2")
    _save_exported(HoldsAMatrix(), (x,), folder / "holds.pt2")
    _save_scripted(torch.jit.script(TakesAMatrix()), folder / "takes.jit")
    _save_scripted(torch.jit.script(BuildsAMatrix()), folder / "builds.jit")
    _save_scripted(torch.jit.trace(HoldsAMatrix(), x), folder / "holds.jit")
    _save_exported(CallsPrivateOperators(), (adj, x), folder / "private.pt2")
    _save_scripted(torch.jit.script(CallsPrivateOperators()), folder / "private.jit")
    _save_scripted(torch.jit.script(TakesSortedIndices()), folder / "sorted.jit")
    torch.save(PickledWhole(), folder / "model.pickle")
    torch.save(PickledWhole().state_dict(), folder / "model.state")


if __name__ == "__main__":
    import saved_programs  # so that pickles name this module, and not __main__

    saved_programs.write(Path(__file__).parent / "saved" / sys.argv[1])
