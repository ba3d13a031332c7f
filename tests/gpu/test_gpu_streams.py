"""Side streams, CUDA graphs and devices other than the current one."""

import pytest
import torch

import fastsparse
from fastsparse import SparseTensor

SIZE = 300
BUSY_CYCLES = 400_000_000  # a fifth of a second


def small_integers(*shape, device):
    return torch.randint(-2, 3, shape, device=device).float()


class Layer:
    """A product, its gradient and an unsorted scatter, none of which has to wait for the device."""

    def __init__(self, device):
        self.dense = small_integers(SIZE, SIZE, device=device)
        self.adj = SparseTensor.from_dense(self.dense)
        self.index = torch.randint(7, (SIZE,), device=device)
        self.x = small_integers(SIZE, 16, device=device)

    def run(self):
        x = self.x.detach().requires_grad_()
        out = self.adj @ x
        (grad,) = torch.autograd.grad(out, x, self.x)
        return out.detach(), grad, fastsparse.scatter_sum(self.x, self.index, 0, None, 7)

    def check(self, results):
        dense, x = self.dense.double(), self.x.double()
        expected = dense @ x, dense.T @ x, x.new_zeros(7, 16).index_add(0, self.index, x)
        for actual, wanted in zip(results, expected, strict=True):
            assert torch.equal(actual.double(), wanted)


def test_work_queues_on_a_side_stream_without_waiting(hardware):
    layer = Layer(hardware)
    torch.cuda.synchronize(hardware)
    with torch.cuda.device(hardware), torch.cuda.stream(stream := torch.cuda.Stream()):
        layer.run()  # loading a kernel may wait
        layer.x.neg_()
        torch.cuda._sleep(BUSY_CYCLES)
        layer.x.neg_()  # a kernel on any other stream would run before this
        results = layer.run()
        assert not stream.query()
        layer.check(results)


def test_transpose_cached_on_one_stream_is_awaited_on_another(hardware):
    Layer(hardware).run()  # loading a kernel may wait
    layer = Layer(hardware)
    torch.cuda.synchronize(hardware)
    with torch.cuda.device(hardware):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(BUSY_CYCLES)
            layer.run()
        with torch.cuda.stream(torch.cuda.Stream()):
            layer.check(layer.run())


@pytest.mark.parametrize("fills_cache", [False, True])
def test_graph_replays_on_new_input(hardware, fills_cache):
    layer = Layer(hardware)
    if fills_cache:
        layer.adj.fill_cache_()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(hardware):
        layer.run()
        with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
            results = layer.run()
        for _ in range(2):
            layer.x.copy_(small_integers(SIZE, 16, device=hardware))
            graph.replay()
            layer.check(results)


def test_capture_as_the_first_call_and_a_fault_in_a_replay(hardware, fresh_process):
    script = """
        import pytest
        torch.cuda.set_device(device)
        src, index = torch.ones(4, 8, device=device), torch.tensor([2, 0, 2, 1], device=device)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            out = fastsparse.scatter_sum(src, index, 0, None, 3)
        graph.replay()
        assert out[:, 0].tolist() == [1, 1, 2]
        index[0] = 3
        graph.replay()
        with pytest.raises(IndexError, match="is 3"):
            fastsparse.check_errors()
    """
    fresh_process(hardware, script)


def test_gcn_in_a_process_that_has_not_touched_cuda_0(gpu, fresh_process):
    """The size of ogbn-arxiv. A context on cuda:0 would hide a launch on the wrong device."""
    script = """
        nodes, edges = (169_343, 1_166_243) if device.type == "cuda" else (50, 300)
        row, col = torch.randint(nodes, (2, edges), device=device)
        adj = fastsparse.SparseTensor(row=row, col=col, sparse_sizes=(nodes, nodes))
        adj = fastsparse.gcn_norm(adj.to_symmetric().set_diag())
        row, col, value = adj.coo()
        x = torch.randn(nodes, 40, device=device, requires_grad=True)
        z, expected = x, x.double()
        for _ in range(3):
            z = adj @ z
            expected = torch.zeros_like(expected).index_add(0, row, value[:, None] * expected[col])
        torch.testing.assert_close(z, expected.float())
        torch.testing.assert_close(*(torch.autograd.grad(out.sum(), x) for out in (z, expected)))
        fastsparse.check_errors()
        if device.type == "cuda":
            assert torch.cuda.current_device() == 0
            others = set(range(1, torch.cuda.device_count())) - {device.index}
            assert not any(map(torch._C._cuda_hasPrimaryContext, others))
    """
    fresh_process(gpu, script)


def test_training_with_inductors_cuda_graphs(hardware):
    layer = Layer(hardware)
    product = torch.compile(SparseTensor.spmm, mode="reduce-overhead")
    for _ in range(4):
        x = layer.x.clone().requires_grad_()
        (grad,) = torch.autograd.grad(product(layer.adj, x), x, layer.x)
        assert torch.equal(grad.cpu(), layer.dense.cpu().T @ layer.x.cpu())


def test_two_matrices_of_one_size_share_inductors_cuda_graphs(hardware):
    """A replay reads both through the same buffers."""
    first = Layer(hardware)
    dense = [first.dense, first.dense[torch.randperm(SIZE, device=hardware)]]
    matrices = [SparseTensor.from_dense(each) for each in dense]
    torch.compiler.reset()
    product = torch.compile(SparseTensor.spmm, mode="reduce-overhead")
    for turn in range(8):
        x, expected = first.x.clone().requires_grad_(), dense[turn % 2].cpu()
        out = product(matrices[turn % 2], x)
        assert torch.equal(out.cpu(), expected @ first.x.cpu())
        (grad,) = torch.autograd.grad(out, x, first.x)
        assert torch.equal(grad.cpu(), expected.T @ first.x.cpu())


def test_a_sharded_product_on_one_nccl_rank(gpu, fresh_process, tmp_path):
    """The simulation runs the same script on Gloo."""
    script = f"""
        import os
        import torch.distributed as dist
        from fastsparse.distributed import ShardedSparseTensor
        os.environ.update(NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
        if device.type == "cuda":
            torch.cuda.set_device(device)
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, "{tmp_path.as_uri()}/store", world_size=1, rank=0)
        dense = torch.randint(-2, 3, (30, 30), device=device).double()
        edge_index, value = dense.nonzero().T, dense[dense != 0]
        adj = ShardedSparseTensor.from_edge_index(edge_index, value, sparse_sizes=(30, 30))
        x = torch.randn(30, 8, dtype=torch.float64, device=device, requires_grad=True)
        results = [(out, *torch.autograd.grad(out, x, x)) for out in (adj @ x, dense @ x)]
        torch.testing.assert_close(*results)
        dist.destroy_process_group()
    """
    fresh_process(gpu, script)


def test_arguments_on_the_cpu_and_a_gpu(hardware):
    with pytest.raises(ValueError, match="on the CPU and others on a GPU"):
        fastsparse.scatter_sum(torch.ones(2), torch.tensor([0, 1], device=hardware), dim_size=2)
