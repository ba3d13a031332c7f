"""Rare spellings and surroundings, in each of which a deferred tensor could differ from torch's."""

import collections
import gc
import weakref

import pytest
import torch
from fuse_support import (
    EDGES,
    NODES,
    Layer,
    added,
    derivatives,
    ends,
    fused,
    fusion,
    outcomes,
    randn,
)
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

WIDTH = 16


def assert_same(layer, dtype=torch.float64, order=1, **tol):
    torch.manual_seed(0)
    args = randn(NODES, WIDTH, dtype=dtype), *ends()
    order = order if "float" in str(getattr(layer(*args), "dtype", "float")) else 0
    expected = derivatives(layer, args, order)
    with fusion():
        actual = derivatives(type("Own", (Layer,), {})(layer), args, order)
    torch.testing.assert_close(actual, expected, **tol)


def test_expanded_operand_keeps_its_shape():
    def layer(x, src, dst):
        ones = torch.ones((), dtype=x.dtype).expand(EDGES, WIDTH)
        return added((x[:, :1][src] * ones).sum(1, keepdim=True) * x[src], dst)

    assert_same(layer)


def test_masked_fill_of_a_mask_is_bool():
    assert_same(lambda x, src, dst: (x[src] > 0).masked_fill(x[dst] > 0, False), torch.float32)


def test_masked_fill_of_integers_is_integer():
    assert_same(
        lambda x, src, dst: (
            torch.arange(EDGES * WIDTH).view(EDGES, WIDTH).masked_fill(x[dst] > 0, -1)
        ),
        torch.float32,
    )


def test_half_message_and_tensor_are_compared():
    assert_same(lambda x, src, dst: x[src] > x[0], torch.bfloat16)


def test_half_times_a_scalar_tensor():
    assert_same(lambda x, src, dst: x[src] * 100 / torch.tensor(1e5), torch.float16, order=0)


def test_edit_of_a_stored_base_reaches_the_gradient_of_its_view():
    def layer(x, src, dst):
        a = x[src] + x[dst]
        half = a[:, :8]
        before = added(half * 2, dst)
        other = a.cumsum(1)
        a.mul_(3)
        return before, other, added(half.sin(), dst)

    assert_same(layer)


def test_edit_of_a_stored_view_reaches_the_gradient_of_its_base():
    def layer(x, src, dst):
        a = x[src] + x[dst]
        half = a[:, :8]
        scale = (half * 2).cumsum(1)
        mean = half.mean()
        half.mul_(3)
        return scale, mean, added(a.sin(), dst)

    assert_same(layer)


def test_strides_of_results():
    x, src = randn(NODES, WIDTH), ends()[0]
    for layer in (
        lambda x, s: x[s].t() * 2,
        lambda x, s: x.t().contiguous()[:, s],
        lambda x, s: x.t()[:, s],
        lambda x, s: x.t().contiguous().t()[s],
    ):
        assert fused(layer)(x, src).stride() == layer(x, src).stride()


def test_cat_of_a_namedtuple():
    Pair = collections.namedtuple("Pair", "a b")
    assert_same(lambda x, src, dst: added(torch.cat(Pair(x[src], x[dst]), 1), dst))


@pytest.mark.parametrize("cut", [torch.Tensor.detach, lambda m: m > 0], ids=["detach", "compare"])
def test_backward_stops_at_detach(cut):
    def layer(h, w, src, dst):
        return added(cut(h[src]) * w[dst], dst)

    for function in layer, fused(layer):
        x, w = randn(NODES, WIDTH), randn(NODES, WIDTH)
        h = x.tanh()
        function(h, w, *ends()).sum().backward()
        h.sum().backward()
        torch.testing.assert_close(x.grad, 1 - h.square())


def test_hook_is_not_called_past_detach():
    def layer(h, w, src, dst):
        return added(h[src].detach() * w[dst], dst)

    for function in layer, fused(layer):
        h, w = randn(NODES, WIDTH), randn(NODES, WIDTH)
        seen = []
        h.register_hook(seen.append)
        function(h, w, *ends()).sum().backward()
        assert seen == []


def amax(m, dst):
    return m.new_zeros(NODES, m.size(1)).scatter_reduce(
        0, dst[:, None].expand_as(m), m, "amax", include_self=False
    )


def test_batched_gradient_of_a_maximum():
    x, (src, dst) = randn(NODES, WIDTH, dtype=torch.float32), ends()

    def layer(x):
        return amax((x[src] + x[dst]).tanh(), dst)

    def jac(function):
        return torch.autograd.functional.jacobian(function, x, vectorize=True)

    torch.testing.assert_close(jac(lambda x: fused(lambda x, s: layer(x))(x, src)), jac(layer))


@pytest.mark.parametrize("n", [8, 12])
def test_gradient_of_a_maximum_of_a_long_message(n):
    def layer(x, src, dst):
        m = x[src]
        for k in range(n):
            m = functional.gelu(m + x[dst] * (k + 1) / 10)
        return amax(m + x[src], dst)

    assert_same(layer, torch.float32, rtol=1e-3, atol=1e-3)


def test_gradient_of_a_maximum_under_a_dispatch_mode():
    x, (src, dst) = randn(NODES, WIDTH, dtype=torch.float32), ends()

    def layer(x, src, dst):
        return amax((x[src] + x[dst]).tanh(), dst)

    outs = fused(layer)(x, src, dst).sum(), layer(x, src, dst).sum()
    with FlopCounterMode(display=False):
        grads = [torch.autograd.grad(o, x) for o in outs]
    torch.testing.assert_close(*grads)


def test_views_fuse_in_inference_mode():
    with torch.inference_mode():
        fused(lambda x, src, dst: added(x[src].view(-1, 2, 8) * 2, dst))(
            randn(NODES, WIDTH), *ends()
        )
    assert outcomes() == {"fused"}


class Config(dict):
    __getattr__ = dict.__getitem__


CONFIG = Config(width=4)


def test_a_class_that_names_an_attribute_dict():
    with fusion():

        class Plain(torch.nn.Module):
            def forward(self, x):
                return x * CONFIG.width

        assert Plain()(2) == 8


def test_a_parametrized_layer_is_freed():
    with fusion():
        layer = Layer(lambda x: x)
        layer.weight = torch.nn.Parameter(torch.ones(3))
        torch.nn.utils.parametrize.register_parametrization(layer, "weight", torch.nn.Tanh())
        layer(torch.ones(1))
        reference = weakref.ref(layer)
        del layer
        gc.collect()
        assert reference() is None


def test_retry_draws_no_random_numbers_twice():
    def layer(x, src, dst):
        x = functional.dropout(x, 0.5)
        return added(torch.from_dlpack(torch.utils.dlpack.to_dlpack(x.detach()[src])) * x[dst], dst)

    assert_same(layer)


def test_transformer_fast_path():
    encoder = torch.nn.TransformerEncoder(
        torch.nn.TransformerEncoderLayer(WIDTH, 2, 8, batch_first=True), 1
    ).eval()

    def layer(x, src, dst):
        padding = torch.tensor([[False, False, True]] * 2 + [[False] * 3])
        return encoder(x.view(3, 3, WIDTH), src_key_padding_mask=padding).mean(1)

    args = randn(NODES, WIDTH, dtype=torch.float32), *ends()
    with torch.no_grad():
        torch.testing.assert_close(fused(layer)(*args), layer(*args))


def test_dlpack_alias_survives():
    x = torch.randn(NODES, 2048)
    alias = torch.from_dlpack(x)
    w = randn(NODES, 2048, dtype=torch.float32)
    out = fused(lambda x, src, dst: added(x[src] * w[dst], dst))(x, *ends())
    x.add_(1)
    assert out.requires_grad
    assert torch.equal(alias, x)


@pytest.mark.parametrize("way", ["resize", "storage", "out"])
@pytest.mark.parametrize("alive", [True, False])
def test_an_operand_may_be_resized_afterwards(way, alive):
    x = torch.randn(NODES, 2048)
    w = randn(NODES, 2048, dtype=torch.float32)
    out = fused(lambda x, src, dst: added(x[src] * w[dst], dst))(x, *ends())
    if not alive:
        del out
    if way == "resize":
        x.resize_(NODES * 2, 2048)
    if way == "storage":
        n = x.untyped_storage().nbytes()
        x.untyped_storage().resize_(0)
        x.untyped_storage().resize_(n)
    if way == "out":
        torch.cat([w.detach(), w.detach()], out=x.resize_(0))
    x.fill_(1)
    assert x.eq(1).all()
    if alive:
        assert torch.autograd.grad(out.sum(), w)[0].min() < 0


def test_jvp_inside():
    assert_same(lambda x, src, dst: torch.func.jvp(torch.sin, (x[src] * x[dst],), (x[dst],)))


def test_closure_in_grad():
    def layer(x, src, dst):
        m = (x[src] * x[dst]).view(-1, WIDTH)
        return torch.func.grad(lambda r: (m * r).sin().sum())(x[0]), added(m, dst)

    assert_same(layer)


def test_argument_with_stores():
    class Batch:
        stores = 3

    assert fused(lambda batch: batch.stores)(Batch()) == 3


def test_data_of_another_tensor_is_set_to_a_message():
    def layer(x, src, dst):
        kept = torch.zeros(1, dtype=x.dtype)
        kept.data = x[src].detach()
        return kept * x[dst]

    assert_same(layer)


def test_elu_in_place_with_a_scale():
    assert_same(lambda x, src, dst: functional.elu_(x[src] * 2, 2.0, 3.0))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, dst: (a * 8).sigmoid() < 1,
        lambda a, dst: (a.detach() * 100).floor(),
        lambda a, dst: a.tanh().float() == amax(a.tanh(), dst)[dst].float(),
    ],
)
def test_16_bit_values_are_rounded_before_a_decision(function):
    x, (src, dst) = randn(NODES, WIDTH, dtype=torch.bfloat16), ends()

    def layer(x, src, dst):
        return function(x[src], dst)

    assert torch.equal(fused(layer)(x, src, dst), layer(x, src, dst))


@pytest.mark.parametrize(
    "scatter",
    [
        lambda x, dst, a: x.index_add(0, dst, a),
        lambda x, dst, a: x.clone().index_add_(0, dst, a),
        lambda x, dst, a: x.index_put((dst,), a, accumulate=True),
        lambda x, dst, a: x.scatter_add(0, dst[:, None].expand_as(a), a),
        lambda x, dst, a: x.detach().scatter_reduce(0, dst[:, None].expand_as(a), a, "mean"),
    ],
)
def test_a_scatter_onto_a_transposed_base_is_fused_with_torchs_strides(scatter):
    def layer(x, src, dst):
        return scatter(x, dst, x.index_select(0, src))

    args = randn(WIDTH, NODES).t(), *ends()
    torch.testing.assert_close(fused(layer)(*args), layer(*args), check_stride=True)
    assert outcomes() == {"fused"}
