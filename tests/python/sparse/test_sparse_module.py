import copy
import io

import pytest
import torch
from support import assert_matches, counting_transposes, random_entries, script

from fastsparse import SparseModule


class Layer(torch.nn.Module):
    def __init__(self, matrix, trainable=None):
        super().__init__()
        self.adj = SparseModule(matrix, trainable)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.adj().matmul(x)


def test_it_follows_casts_and_moves(device):
    entries = random_entries()
    layer, x = Layer(entries.sparse()), torch.randn(5, 2)
    layer(x.double())
    layer.to(device, torch.float32)
    assert (layer.adj().device(), layer.adj().dtype()) == (device, torch.float32)
    assert_matches(layer(x.to(device)), entries.dense() @ x.double())
    assert list(layer.parameters()) == []
    assert layer.to("meta").adj().device().type == "meta"


@pytest.mark.parametrize("has_value", [True, False])
def test_values_train_and_the_pattern_is_transposed_once(has_value):
    matrix = random_entries(nnz=19).sparse(has_value=has_value)
    layer, x = Layer(matrix, trainable=True), torch.randn(5, 2, requires_grad=True)
    before, optimizer = layer.adj.value.detach().clone(), torch.optim.SGD(layer.parameters(), 1)
    with counting_transposes() as count:
        for _ in range(3):
            optimizer.zero_grad()
            layer(x).sum().backward()
            optimizer.step()
    assert count() == 1
    assert_matches(layer.adj.value, before - 3 * x.sum(1)[matrix.storage.col()], atol=1e-5, rtol=0)
    assert not has_value or torch.equal(matrix.storage.value(), before)


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_loading_a_state_replaces_all_that_was_derived(assign, mode):
    with mode():
        entries, layer = random_entries(), Layer(random_entries().sparse())
        held = layer.adj().fill_cache_()
        torch.save(Layer(entries.sparse()).state_dict(), file := io.BytesIO())
        file.seek(0)
        layer.load_state_dict(torch.load(file, weights_only=True), assign=assign)
        for matrix in [layer.adj()] if assign else [layer.adj(), held]:
            assert_matches(matrix.t().coalesce().to_dense(), entries.dense().t())
            assert_matches(matrix.sum(0), entries.dense().sum(0))


def pickled(module):
    torch.save(module, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, weights_only=False)


def compiled(module):
    return torch.compile(module, backend="aot_eager", fullgraph=True)


def exported(module):
    return torch.export.export(module, (torch.ones(5, 2, dtype=torch.float64),)).module()


@pytest.mark.parametrize("transform", [copy.deepcopy, pickled, script, compiled, exported])
def test_copies_and_compilers(transform):
    entries = random_entries()
    layer = Layer(entries.sparse().requires_grad_())
    x = torch.randn(5, 2, dtype=torch.float64, requires_grad=True)
    layer(x).sum().backward()
    changed = transform(layer)
    out = changed(x)
    assert_matches(out, entries.dense() @ x)
    of_x, of_value = torch.autograd.grad(out.sum(), [x, *changed.parameters()])
    assert_matches(of_x[:, 0], entries.dense().sum(0))
    assert_matches(of_value, x.sum(1)[layer.adj.col])


def test_a_functional_call_uses_the_indices_that_it_is_given():
    entries, layer = random_entries(), Layer(random_entries().sparse())
    x = torch.randn(5, 2, dtype=torch.float64, requires_grad=True)
    layer(x).sum().backward()
    out = torch.func.functional_call(layer, Layer(entries.sparse()).state_dict(), x)
    assert_matches(torch.autograd.grad(out.sum(), x)[0][:, 0], entries.dense().sum(0))


def test_buffers_may_be_overwritten():
    module, other = (SparseModule(random_entries().sparse()) for _ in range(2))
    module().fill_cache_()
    for ours, theirs in zip(module.buffers(), other.buffers(), strict=True):
        ours.copy_(theirs)
    torch.testing.assert_close((module().coo(), module().csc()), (other().coo(), other().csc()))
