"""Small models for the tests of tracing and export, and inputs of any size for them."""

import torch

import fastsparse as fs
from fastsparse import SparseTensor


def inputs(nodes, edges, batch=2):
    """x (N, 3), e (E, 3), edges (2, E), ptr (N + 1,), cloud (B, 3, E), cells (B, 1, E)."""
    return (
        torch.randn(nodes, 3),
        torch.randn(edges, 3),
        torch.randint(nodes, (2, edges)),
        torch.randint(1, edges, (nodes + 1,)).sort()[0],
        torch.randn(batch, 3, edges),
        torch.randint(nodes, (batch, 1, edges)),
    )


def matrix(x, e, edges):
    return SparseTensor.from_edge_index(edges, e[:, 0], (x.size(0), x.size(0)))


def scatters(x, e, edges, ptr, cloud, cells):
    names = ["sum", "mean", "mul", "std", "logsumexp", "softmax", "log_softmax"]
    options = {"dim": 0, "dim_size": x.size(0)}
    return (
        *(getattr(fs, f"scatter_{name}")(e, edges[0], **options) for name in names),
        *fs.scatter_max(e, edges[0], **options),
        *fs.scatter_min(e, edges[0], 0, out=x.clone()),
        fs.scatter_mean(e, edges[0], 0, out=x.clone()),
        fs.scatter_mean((e * 9).long(), edges[0], **options),
        fs.scatter_sum(e, fs.SortedIndex(edges[0], x.size(0)), 0),
    )


def inferred_sizes(x, e, edges, ptr, cloud, cells):
    return fs.scatter_sum(e, edges[0], 0), fs.gather_csr(x, ptr)


def batches(x, e, edges, ptr, cloud, cells):
    return (
        fs.scatter_mean(cloud, cells, dim_size=x.size(0)),
        *fs.scatter_max(cloud, cells, dim_size=x.size(0)),
        *fs.scatter_min(e[:, :2], edges.t(), 0, dim_size=x.size(0)),
        fs.segment_csr(cloud.transpose(1, 2), ptr.expand(cloud.size(0), -1).contiguous()),
    )


def segments(x, e, edges, ptr, cloud, cells):
    ascending = edges[0].sort()[0]
    return (
        fs.segment_csr(e, ptr, reduce="mean"),
        *fs.segment_max_csr(e, ptr),
        fs.segment_coo(e, ascending, dim_size=x.size(0)),
        fs.gather_coo(x, ascending),
        fs.gather_csr(x, ptr, out=e.clone()),
    )


def products(x, e, edges, ptr, cloud, cells):
    adj, size = matrix(x, e, edges), x.size(0)
    return (
        fs.spmm(edges, e[:, 0], size, size, x),
        fs.spmm(edges, cloud[:, 0], size, size, x),
        adj @ x,
        x.t() @ adj,
        adj.t().matmul(x, "mean"),
        adj.matmul(x, "max"),
        adj.sum(0),
    )


def structure(x, e, edges, ptr, cloud, cells):
    adj = matrix(x, e, edges)
    return (
        fs.gcn_norm(adj.set_value(None)) @ x,
        adj.coalesce().to_dense(),
        adj.to_symmetric().to_dense(),
        adj[edges[0]] @ x,
        adj.masked_select(1, x[:, 0] > 0).to_dense(),
        adj.narrow(0, 1, x.size(0) - 1) @ x,
        fs.cat([adj, adj], (0, 1)).to_dense(),
        fs.spspmm(edges, e[:, 0], edges, e[:, 1], x.size(0), x.size(0), x.size(0))[1],
        SparseTensor(row=edges[0], col=edges[1]).to_dense(),
        SparseTensor.eye(x.size(0)) @ x,
        fs.dot_attention(adj.set_value(None), x, x, x),
        fs.aggregate(fs.SortedEdges(edges, (x.size(0), x.size(0))), x, e),
    )


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, e, edges, ptr, cloud, cells):
        return self.function(x, e, edges, ptr, cloud, cells)
