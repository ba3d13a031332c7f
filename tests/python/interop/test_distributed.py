"""Every rank draws the same whole problem, keeps its share, and compares with dense float64."""

import datetime
import itertools
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from ranks import LOOPBACK, PATIENCE_SECONDS, Ranks
from support import Entries, assert_matches, random_entries, small_integers
from torch.autograd import grad
from torch.nn.parallel import DistributedDataParallel

import fastsparse
from fastsparse import SparseTensor
from fastsparse.distributed import ShardedSparseTensor, split_rows

SIZE = 24


@pytest.fixture(scope="module", params=[2, 4])
def ranks(request, tmp_path_factory):
    with Ranks(request.param, tmp_path_factory.mktemp("ranks")) as ranks:
        yield ranks


class Problem:
    def __init__(self, layout="uneven", value_shape=(), group=None):
        rank, size = dist.get_rank(group), dist.get_world_size(group)
        bounds = [0, *[5, 13, 20][: size - 1], SIZE]
        if layout == "empty shard":
            bounds[1] = 0
        x_bounds = [2 * r * r for r in range(size + 1)] if layout == "rectangular" else bounds
        row, col, value, sizes = random_entries(SIZE, x_bounds[-1], 150, value_shape)
        if layout == "no remote rows":
            col = torch.where(row < bounds[1], col % bounds[1], col)
        if layout == "no exchange":
            col = row
        self.entries = Entries(row, col, value.requires_grad_(), sizes)
        self.rows, self.x_rows = slice(*bounds[rank : rank + 2]), slice(*x_bounds[rank : rank + 2])
        self.mine = (self.rows.start <= row) & (row < self.rows.stop)
        self.group = group

    def sharded(self, value, index_dtype=torch.int64, **options):
        row, col, _, sizes = self.entries
        edge_index = torch.stack([row - self.rows.start, col])[:, self.mine].to(index_dtype)
        return ShardedSparseTensor.from_edge_index(
            edge_index,
            None if value is None else value[self.mine],
            sparse_sizes=(self.rows.stop - self.rows.start, sizes[1]),
            x_rows=self.x_rows.stop - self.x_rows.start,
            group=self.group,
            **options,
        )

    def dense(self, value, reduce="sum"):
        row = self.entries.row
        value = torch.ones(row.shape, dtype=torch.float64) if value is None else value
        if reduce == "mean":
            value = value / row.bincount()[row].view(-1, *[1] * (value.dim() - 1))
        return self.entries._replace(value=value).dense()

    def assert_same_derivatives(self, out, expected, inputs):
        """Two orders. A rank's gradient is zero outside its share, so their sum is the whole."""
        torch.testing.assert_close(out, expected[self.rows])
        for _ in range(2):
            outs, references = (
                grad(result.sin().sum(), inputs, create_graph=True) for result in (out, expected)
            )
            for ours, reference in zip(outs, references, strict=True):
                summed = ours.detach().clone()
                dist.all_reduce(summed, group=self.group)
                torch.testing.assert_close(summed, reference)
            out, expected = (torch.cat([g.flatten() for g in gs]) for gs in (outs, references))


def products_match(layout):
    for reduce, has_value in itertools.product(["sum", "mean"], [True, False]):
        problem = Problem(layout)
        value = problem.entries.value if has_value else None
        x = torch.randn(problem.entries.sizes[1], 3, dtype=torch.float64, requires_grad=True)
        adj = problem.sharded(value, torch.int32 if has_value else torch.int64)
        assert adj.sparse_sizes() == problem.entries.sizes
        assert adj.row_range() == range(SIZE)[problem.rows]
        out, expected = adj.matmul(x[problem.x_rows], reduce), problem.dense(value, reduce) @ x
        problem.assert_same_derivatives(out, expected, [x, value] if has_value else [x])
        if layout in ("no remote rows", "empty shard") and dist.get_rank() == 0:
            assert sum(adj.receive_counts()) == 0


LAYOUTS = ["uneven", "empty shard", "no remote rows", "no exchange", "rectangular"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_products_and_gradients_match_one_process(ranks, layout):
    ranks.run(products_match, layout)


def gcn_norm_matches(layout):
    for improved, add_self_loops in (False, True), (True, True), (False, False):
        problem = Problem(layout)
        leaf = problem.entries.value
        x = torch.randn(SIZE, 2, dtype=torch.float64, requires_grad=True)
        adj = problem.sharded(leaf.exp()).gcn_norm(improved, add_self_loops)
        dense = problem.dense(leaf.exp())
        if add_self_loops:
            dense = dense.diagonal_scatter(x.new_full((SIZE,), 1.0 + improved))
        degree = dense.sum(1)
        scale = (degree + (degree == 0)).rsqrt() * (degree != 0)
        dense = scale[:, None] * dense * scale
        problem.assert_same_derivatives(adj @ (adj @ x[problem.rows]), dense @ dense @ x, [x, leaf])
    whole = fastsparse.gcn_norm(problem.entries.sparse(has_value=False))
    block = problem.sharded(None).gcn_norm().block()
    torch.testing.assert_close(block.to_dense(), whole.to_dense()[problem.rows])


@pytest.mark.parametrize("layout", LAYOUTS[:3])
def test_gcn_norm_matches_one_process(ranks, layout):
    ranks.run(gcn_norm_matches, layout)


def operands_match():
    problem = Problem()
    value, rows = small_integers(150), problem.rows
    halved = problem.sharded(value / 2) @ torch.ones(SIZE, dtype=torch.int64)[rows]
    torch.testing.assert_close(halved, problem.dense(value / 2).sum(1)[rows])
    bright = problem.sharded(None).matmul(torch.full((SIZE,), 200, dtype=torch.uint8)[rows], "mean")
    has_entries = problem.entries.row.bincount(minlength=SIZE)[rows] > 0
    assert_matches(bright, 200 * has_entries)
    for dtype in torch.float32, torch.float16, torch.bfloat16, torch.int64:
        adj = problem.sharded(
            value if dtype.is_floating_point else value.long(), check_operands=False
        )
        for shape in (SIZE,), (SIZE, 0), (SIZE, 5), (2, SIZE, 3):
            x, axis = small_integers(*shape), max(len(shape) - 2, 0)
            share = x.to(dtype).movedim(axis, 0)[rows].movedim(0, axis)
            sums = (problem.dense(value) @ x).movedim(axis, -1)
            counts = problem.entries.row.bincount(minlength=SIZE).clamp(min=1)
            for reduce, expected in ("sum", sums), ("mean", sums / counts):
                out = adj.matmul(share, reduce)
                assert out.dtype == dtype
                assert_matches(out.movedim(axis, -1), expected[..., rows])

    problem = Problem(value_shape=(2,))
    value = problem.entries.value
    x = torch.randn(SIZE, 2, 3, dtype=torch.float64, requires_grad=True)
    expected = torch.einsum("ijh,jhd->ihd", problem.dense(value, "mean"), x)
    out = problem.sharded(value).matmul(x[rows], "mean")
    problem.assert_same_derivatives(out, expected, [x, value])


def test_dtypes_vectors_batches_and_heads(ranks):
    ranks.run(operands_match)


def values_are_read_each_time():
    problem = Problem()
    value, x = problem.entries.value.detach(), torch.randn(SIZE, 2, dtype=torch.float64)
    adj, expected = problem.sharded(value), (problem.dense(value) @ x)[problem.rows]
    tripled = adj.set_value(adj.block().storage.value() * 3)
    for factor in 1, 2:
        torch.testing.assert_close(adj @ x[problem.rows], expected * factor)
        adj.block().storage.value().mul_(2)
    torch.testing.assert_close(tripled @ x[problem.rows], expected * 3)


def test_values_may_change_between_products(ranks):
    ranks.run(values_are_read_each_time)


def subgroups_match():
    pair, _ = dist.new_subgroups_by_enumeration(
        [[0, 2], [1, 3]] if dist.get_world_size() == 4 else [[0], [1]]
    )
    torch.manual_seed(dist.get_rank() % 2)
    problem = Problem(group=pair)
    x = torch.randn(SIZE, 2, dtype=torch.float64, requires_grad=True)
    out = problem.sharded(None) @ x[problem.rows]
    problem.assert_same_derivatives(out, problem.dense(None) @ x, [x])


def test_subgroups(ranks):
    ranks.run(subgroups_match)


def traffic_is_needed_and_overlapped():
    problem, events = Problem(), []
    adj = problem.sharded(None)
    x = torch.randn(SIZE, 3)[problem.rows].requires_grad_()
    needed = set(problem.entries.col[problem.mine].tolist()) - set(adj.x_range())
    all_to_all, matmul = dist.all_to_all_single, SparseTensor.__matmul__

    def exchange(received, sent, *args):
        events.append(("start", len(sent), len(received)))
        work = all_to_all(received, sent, *args)
        return mock.Mock(wait=lambda: (events.append("wait"), work.wait()))

    def product(matrix, operand):
        out = matmul(matrix, operand)
        if matrix is adj._plan.local.pattern:
            events.append("local")
            out.grad_fn.register_hook(lambda *_: events.append("local"))
        return out

    with (
        mock.patch.object(dist, "all_to_all_single", exchange),
        mock.patch.object(SparseTensor, "__matmul__", product),
    ):
        (adj @ x).sum().backward()
    sent = sum(adj.send_counts())
    forward, backward = ("start", sent, len(needed)), ("start", len(needed), sent)
    assert events == [forward, "local", "wait", backward, "local", "wait"]


def test_only_needed_rows_travel_and_the_local_product_overlaps_them(ranks):
    ranks.run(traffic_is_needed_and_overlapped)


def mistakes_raise_everywhere():
    size, is_guilty = 2 * dist.get_world_size(), dist.get_rank() == 1

    def pick(right, wrong):
        return wrong if is_guilty else right

    def block(num_cols=size, last_col=0, value=None):
        col = torch.tensor([size - 1, last_col])
        return SparseTensor(None, torch.arange(3), col, value, (2, num_cols), True, True)

    with pytest.raises(IndexError, match=rf"on rank 1: .*col\[1\] is {size}"):
        ShardedSparseTensor(block(last_col=pick(0, size)))
    with pytest.raises(IndexError, match=r"on rank 1: .*row\[0\] is -1"):
        ShardedSparseTensor.from_edge_index(
            torch.tensor([[pick(0, -1)], [0]]), sparse_sizes=(2, size)
        )
    with pytest.raises(TypeError, match="on rank 1: block must be a SparseTensor"):
        ShardedSparseTensor(pick(block(), None))
    with pytest.raises(ValueError, match=f"rank 0 has {size} columns .* rank 1 has 99 columns"):
        ShardedSparseTensor(block(pick(size, 99)))
    with pytest.raises(ValueError, match=r"no values, but rank 1 has .*float32 values"):
        ShardedSparseTensor(block(value=pick(None, torch.ones(2))))
    with pytest.raises(ValueError, match=rf"{size} columns, but the ranks hold \[2, 3"):
        ShardedSparseTensor(block(), x_rows=pick(2, 3))
    with pytest.raises(ValueError, match="needs a square matrix"):
        ShardedSparseTensor(block(size + 1), x_rows=pick(2, 3)).gcn_norm()

    adj, x = ShardedSparseTensor(block()), torch.ones(2, 4)
    for wrong, message in [
        (torch.ones(3, 4), r"on rank 1: x has shape \[3, 4\], but this rank holds 2 rows"),
        (torch.ones(2, 5), r"disagree on the product: .*\[N, 4\].* rank 1 .*\[N, 5\]"),
        (x.int(), "rank 1 has .*int32"),
        (x.clone().requires_grad_(), "rank 1 has .* with a gradient"),
    ]:
        with pytest.raises(ValueError, match=message):
            adj @ pick(x, wrong)
    with pytest.raises(ValueError, match="must be 'sum' or 'mean'"):
        adj.matmul(x, "max")
    with pytest.raises(ValueError, match="disagree on gcn_norm"):
        adj.gcn_norm(add_self_loops=is_guilty)
    adj.block().clear_cache_()
    assert (adj @ x).equal(x)
    if is_guilty:
        adj.block().add_(SparseTensor.eye(2, size, has_value=False))
    for call in adj.gcn_norm, lambda: adj @ x:
        with pytest.raises(ValueError, match="on rank 1: the block's entries have changed"):
            call()


def test_one_ranks_mistake_raises_on_all_and_leaves_the_group_usable(ranks):
    ranks.run(mistakes_raise_everywhere)


def lose_rank_one(how):
    group = dist.new_group()
    problem = Problem(group=group)
    out = problem.sharded(None) @ torch.ones(SIZE, 2, requires_grad=True)[problem.rows]
    dist.barrier()
    group.set_timeout(datetime.timedelta(seconds=1))
    if dist.get_rank() == 1:
        return os._exit(1) if how == "dies" else None
    start = time.monotonic()
    with pytest.raises(RuntimeError, match=r"Timed out|closed|reset|Broken pipe"):
        out.sum().backward()
    # Far below the default group's limit, but with room for a busy machine.
    assert time.monotonic() - start < PATIENCE_SECONDS / 3
    return None


def test_a_lost_rank_ends_the_others(tmp_path):
    with Ranks(3, tmp_path) as ranks:
        ranks.run(lose_rank_one, "stalls")
        assert ranks.outcomes(lose_rank_one, "dies") == [None, "died", None]


class Sage(torch.nn.Linear):
    def forward(self, adj, x):
        return adj.matmul(super().forward(x), "mean")


def data_parallel_matches():
    adj, x = random_entries(SIZE, SIZE, 150).sparse(), torch.randn(SIZE, 4, dtype=torch.float64)
    model, alone = Sage(4, 2).double(), Sage(4, 2).double()
    alone.load_state_dict(model.state_dict())
    parallel = DistributedDataParallel(model)
    for _ in range(3):
        batches = [
            adj.sample_adj(seeds, 3) for seeds in torch.randperm(SIZE).chunk(dist.get_world_size())
        ]
        sample, n_id = batches[dist.get_rank()]
        parallel(sample, x[n_id]).square().mean().backward()
        torch.stack([alone(a, x[ids]).square().mean() for a, ids in batches]).mean().backward()
        for parameter in [*model.parameters(), *alone.parameters()]:
            parameter.data -= 0.1 * parameter.grad
            parameter.grad = None
    torch.testing.assert_close(model.state_dict(), alone.state_dict())


def test_sampled_batches_train_under_distributed_data_parallel(ranks):
    ranks.run(data_parallel_matches)


@pytest.mark.parametrize("method", ["entries", "metis"])
@pytest.mark.parametrize("num_ranks", [1, 4, 500])
def test_split_rows_balances_entries_and_keeps_the_product(method, num_ranks):
    if method == "metis":
        pytest.importorskip("pymetis")
    row = (torch.rand(3000) ** 2 * 300).long()
    entries = Entries(row, torch.randint(300, (3000,)), torch.randn(3000).double(), (300, 300))
    adj, x = entries.sparse(), torch.randn(300, 2).double()
    split = split_rows(adj, num_ranks, method)
    blocks = [split.block(adj, rank) for rank in range(num_ranks)]
    order = torch.cat([split.rows(rank) for rank in range(num_ranks)])
    assert sorted(order.tolist()) == list(range(300))
    out = torch.cat([block @ x[order] for block in blocks])
    torch.testing.assert_close(out, (entries.dense() @ x)[order])
    assert max(block.nnz() for block in blocks) <= 3000 / num_ranks + row.bincount().max()


def test_metis_finds_the_cut_that_the_numbering_hides():
    pytest.importorskip("pymetis")
    parity = torch.arange(40) % 2
    split = split_rows(SparseTensor.from_dense(parity == parity[:, None]), 2, "metis")
    assert sorted(parity[split.rows(rank)].unique().tolist() for rank in range(2)) == [[0], [1]]


@pytest.mark.slow
def test_the_example_trains_as_one_process_does():
    example = [str(Path(__file__).parents[3] / "examples" / "distributed_gcn.py"), "--epochs=40"]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | LOOPBACK | {"OMP_NUM_THREADS": "1"}
    results = []
    for launcher in [], torchrun:
        command = [sys.executable, *launcher, *example]
        output = subprocess.check_output(command, env=environment, text=True, timeout=600)
        results.append(
            [*map(float, re.search(r"loss (\S+), test accuracy (\S+)%", output).groups())]
        )
    assert results[1] == pytest.approx(results[0], rel=2e-3)
    assert results[1][1] > 75
