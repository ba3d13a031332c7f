"""Whatever a layer does with a deferred tensor, it gets what it would get from a real one."""

import copy
import gc
import pickle
import weakref

import pytest
import torch
from fuse_support import (
    EDGES,
    NODES,
    Layer,
    added,
    assert_same_when_fused,
    derivatives,
    ends,
    fused,
    fusion,
    outcomes,
    randn,
)
from support import script
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import fastsparse

WIDTH = 16


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a):
        ctx.save_for_backward(a)
        return a**3

    @staticmethod
    def backward(ctx, grad):
        return grad * 3 * ctx.saved_tensors[0] ** 2


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a):
        ctx.largest = a.abs().max()
        return a

    @staticmethod
    def backward(ctx, grad):
        return -grad


class DoubledInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a):
        ctx.mark_dirty(a)
        a.mul_(2)
        return a

    @staticmethod
    def backward(ctx, grad):
        return grad * 5


def swish(a):
    return a * a.sigmoid()


def shift(a):
    a.mul_(3)
    return a


def custom_function(x, src, dst):
    return added(Cube.apply(x[src] * x[dst]) * x[src], dst)


def custom_function_that_returns_its_input(x, src, dst):
    a = x[src] * x[dst]
    return added(Reversed.apply(a) * a.tanh(), dst)


def custom_function_in_place(x, src, dst):
    a = x[src] + x[dst]
    DoubledInPlace.apply(a)
    return added(a.tanh(), dst)


def scripted_function(x, src, dst):
    a = (x[src] * x[dst]).view(-1, 2, 8)
    return added(script(swish)(a) * a, dst)


def scripted_function_in_place(x, src, dst):
    a = x[src] + x[dst]
    script(shift)(a)
    return added(a.tanh(), dst)


def checkpoint_of_a_step(x, src, dst):
    return added(checkpoint(swish, x[src] * x[dst], use_reentrant=False) * x[src], dst)


def checkpoint_of_the_gather(x, src, dst):
    return checkpoint(lambda x: added(swish(x[src]), dst), x, use_reentrant=False) + added(
        x[src], dst
    )


def checkpoint_of_a_layer(x, src, dst):
    inner = Layer(lambda x, src, dst: added(swish(x[src]), dst))
    return checkpoint(inner, x, src, dst, use_reentrant=False).sin() + added(x[src], dst)


def no_grad_inside(x, src, dst):
    a = x[src].view(-1, 4, 4)
    with torch.no_grad():
        scale = a.abs() + 1
    return added(a / scale, dst)


def edit_through_a_view(x, src, dst):
    a = x[src] + x[dst]
    before = added(a.view(-1, 2, 8) * 2, dst)
    a[:, :3].mul_(2)
    a[:, 5] = 1
    return before, added(a.sin(), dst)


def edit_under_a_view(x, src, dst):
    a = x[src] + x[dst]
    half = a[:, :8]
    before = added(half * 2, dst)
    a += x[src]
    return before, added(half.sin(), dst)


def edit_after_a_use(x, src, dst):
    a = x[src] + x[dst]
    b = a + 1
    a *= 3
    return added(a * b, dst)


def edit_of_the_operands(x, src, dst):
    own, index, weights = x * 1, src.clone(), x[:, 0].detach()[dst, None]
    a = own.detach()[index] + own[src] + weights
    own.mul_(3), index.copy_(dst), weights.zero_()
    return added(a * own[index], dst)


def gradient_of_an_intermediate(x, src, dst):
    vector = x[src] - x[dst]
    energy = added((vector * x[src]).square(), dst).sin().sum()
    return torch.autograd.grad(energy, vector, create_graph=True)[0]


def gradient_of_a_view(x, src, dst):
    weights = (x[src] * x[dst]).view(-1, 2, 8)
    energy = added(weights.tanh(), dst).sin().sum()
    return torch.autograd.grad(energy, weights, create_graph=True)[0]


def hook_on_an_intermediate(x, src, dst):
    a = x[src] * x[dst]
    out = added(a.tanh(), dst)
    a.register_hook(lambda grad: None if grad is None else grad * 2)
    return out


def branch_on_the_data(x, src, dst):
    a = x[src]
    return added(a if float(a.detach().sum()) > 0 else -a, dst), torch.tensor(len(repr(a)) > 9)


def triplets(x, src, dst):
    return added(added((x[src] * x[dst])[dst.flip(0) * 5].tanh(), src)[src], dst)


def twice_in_one_call(x, src, dst):
    a = x[src]
    return torch.cdist(a, a + 1) + torch.mm(a, a.t()), a.contiguous(), a.flatten(1)


LAYERS = [
    *(custom_function, custom_function_that_returns_its_input, custom_function_in_place),
    *(scripted_function, scripted_function_in_place, no_grad_inside, branch_on_the_data),
    *(checkpoint_of_a_step, checkpoint_of_the_gather, checkpoint_of_a_layer),
    *(edit_through_a_view, edit_under_a_view, edit_after_a_use, edit_of_the_operands),
    *(gradient_of_an_intermediate, gradient_of_a_view, hook_on_an_intermediate, triplets),
]


@pytest.mark.parametrize("layer", LAYERS)
def test_equal_to_pytorch(layer, device):
    args = randn(NODES, WIDTH, device=device), *ends(device)
    with fusion():  # a checkpoint runs again in the backward pass
        actual = derivatives(Layer(layer), args)
    assert outcomes() & {"fused", "partly fused"}
    torch.testing.assert_close(actual, derivatives(layer, args))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("layer", [custom_function, edit_under_a_view, twice_in_one_call])
def test_without_gradients(layer, mode):
    args = randn(NODES, WIDTH), *ends()
    with mode():
        torch.testing.assert_close(fused(layer)(*args), layer(*args))
    torch.testing.assert_close(derivatives(fused(layer), args, 1), derivatives(layer, args, 1))


def test_a_tensor_that_outlives_the_call_is_ordinary_and_has_its_whole_gradient():
    kept = []

    def layer(x, src, dst):
        kept.append((x[src] * x[dst]).sum(1, keepdim=True).sigmoid())
        return added(kept[-1] * x[src], dst)

    args = randn(NODES, WIDTH), *ends()
    outs = fused(layer)(*args), layer(*args)
    assert type(kept[0]) is torch.Tensor
    assert vars(kept[0]) == {}
    torch.testing.assert_close(pickle.loads(pickle.dumps(kept[0].detach())), kept[1])
    gradients = [torch.autograd.grad(o.sin().sum(), k) for o, k in zip(outs, kept, strict=True)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("num_edges", [EDGES, 3000])
@pytest.mark.parametrize("way", ["torch", "data", "new array", "old array"])
def test_operands_may_be_edited_before_the_backward_pass(way, num_edges):
    def layer(h, e, src, dst):
        return added((h[src] + e).tanh(), dst)

    x, indices, found = randn(NODES, WIDTH), ends("cpu", num_edges), []
    for function in fused(layer), layer:
        h, e, (src, dst) = x * 1, x.detach()[indices[1]], copy.deepcopy(indices)
        array = e.numpy() if way == "old array" else None
        h += function(h, e, src, dst)
        target = e.numpy() if way == "new array" else {"torch": e, "data": e.data}.get(way, array)
        target += 1
        found.append(torch.autograd.grad(h.square().sum(), x))
    torch.testing.assert_close(*found)


def test_an_edit_of_the_edges_between_calls_is_seen():
    x, (src, dst) = randn(NODES, WIDTH), ends()
    for step in range(4):
        (src, dst)[step % 2].numpy()[step] = NODES - 1
        assert_same_when_fused(edit_after_a_use, x, src, dst)


def gated(x, src, dst):
    return added((x[src] + x[dst]).sigmoid() * x[src], dst)


def test_transforms_forward_mode_and_batched_gradients():
    x, (src, dst) = randn(NODES, 2), ends()

    def jacobians(layer):
        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(layer(forward_ad.make_dual(x, x), src, dst)).tangent
        batched = torch.autograd.functional.jacobian(
            lambda x: layer(x, src, dst), x, vectorize=True
        )
        return tangent, batched, torch.func.jacrev(layer)(x, src, dst)

    torch.testing.assert_close(jacobians(fused(gated)), jacobians(gated))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_around_the_layer(reentrant):
    x, (src, dst) = randn(NODES, WIDTH), ends()
    with fusion():
        checkpoint(Layer(custom_function), x, src, dst, use_reentrant=reentrant).sum().backward()
    assert outcomes() & {"partly fused"}
    torch.testing.assert_close(
        x.grad, torch.autograd.grad(custom_function(x, src, dst).sum(), x)[0]
    )


def test_autocast():
    def layer(x, w, src, dst):
        hidden = x @ w
        return added(hidden[src].tanh() * x[dst], dst), added(
            torch.cat([hidden[src], x[dst]], 1), dst
        )

    args = (
        randn(NODES, WIDTH, dtype=torch.float32),
        randn(WIDTH, WIDTH, dtype=torch.float32),
        *ends(),
    )
    with torch.autocast("cpu"):
        torch.testing.assert_close(fused(layer)(*args), layer(*args), rtol=0.05, atol=0.05)


def test_hooks_on_a_module_inside():
    seen, activation = [], torch.nn.Tanh()
    activation.register_forward_hook(lambda _, args, out: seen.append(out.detach()))
    activation.register_full_backward_hook(lambda _, of_input, of_output: seen.append(of_input[0]))
    args = randn(NODES, WIDTH), *ends()

    def layer(x, src, dst):
        return added(activation(x[src]) * x[dst], dst)

    assert_same_when_fused(layer, *args, outcome="partly fused", order=1)
    torch.testing.assert_close(seen[:2], seen[2:])


@pytest.mark.slow
@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_compiled_function_inside(fullgraph):
    torch.compiler.reset()
    compiled = torch.compile(swish, backend="eager", fullgraph=fullgraph)

    def layer(x, src, dst):
        return added(compiled(x[src] * x[dst]) * x[src], dst)

    args, own = (randn(NODES, WIDTH), *ends()), type("Own", (Layer,), {})(layer)
    with fusion():
        for _ in range(2):
            torch.testing.assert_close(derivatives(own, args), derivatives(layer, args))
    assert "it calls a compiled function" in outcomes()


def test_code_that_takes_the_address_of_a_message():
    def layer(x, src, dst):
        return added(torch.from_dlpack(torch.utils.dlpack.to_dlpack(x.detach()[src])) * x[dst], dst)

    args, own = (randn(NODES, WIDTH), *ends()), type("Own", (Layer,), {})(layer)
    with fusion():
        for _ in range(2):
            torch.testing.assert_close(derivatives(own, args), derivatives(layer, args))
    assert "an extension reads the address of a message" in outcomes()


def test_nothing_waits_for_the_garbage_collector():
    x, (src, dst) = randn(NODES, WIDTH), ends()
    gc.collect()
    gc.disable()
    try:
        for layer in gated, edit_under_a_view, gradient_of_a_view:
            hidden = x * 1
            leaf = weakref.ref(hidden.grad_fn.metadata.setdefault("mark", Layer(None)))
            fused(layer)(hidden, src, dst)
            del hidden
            assert leaf() is None, layer
    finally:
        gc.enable()


def test_no_tensor_of_edges_by_features_is_allocated():
    args = randn(NODES, 32), *ends("cpu", 20_000)
    with torch.profiler.profile(profile_memory=True) as profile:
        derivatives(fused(gated), args)
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 20_000 * 32 * 8 / 8


def test_the_report_names_the_line_that_stopped_a_fusion():
    def layer(x, src, dst):
        return added((x[src] * x[dst]).cumsum(1), dst)

    with fusion():
        for _ in range(2):
            Layer(layer)(randn(NODES, WIDTH), *ends())
    counts = fastsparse.pyg_report()["fuse_support.Layer"]
    obstacle = f"cumsum at {__file__}:{layer.__code__.co_firstlineno + 1}"
    assert counts == fastsparse.pyg_report()["Layer"] == {"partly fused": 2, obstacle: 2}
    size = EDGES * WIDTH * 8
    assert (counts.calls, counts.bytes_stored, counts.bytes_avoided) == (
        2,
        {obstacle: size},
        2 * size,
    )
    assert f"2 stored 0.0 MB: {obstacle}" in str(fastsparse.pyg_report())


@pytest.mark.parametrize(
    ("other", "obstacle"),
    [
        (lambda x, src: torch.randn_like(x[src]), "randn_like at"),
        (lambda x, src: x.gather(0, src[:, None].repeat(1, WIDTH)), "gather (the index is not a"),
        (lambda x, src: x[src.expand(2, -1)].sum(0), "__getitem__ (the index is no int32 or"),
    ],
    ids=["noise", "repeated index", "both ends"],
)
def test_the_report_names_a_tensor_by_edge_that_was_no_message(other, obstacle):
    def layer(x, src, dst):
        return added(x[dst] * other(x, src), dst)

    assert_same_when_fused(layer, randn(NODES, WIDTH), *ends(), outcome="partly fused")
    ((line, size),) = fastsparse.pyg_report()["Layer"].bytes_stored.items()
    assert line.startswith(obstacle)
    assert size >= EDGES * WIDTH * 8
