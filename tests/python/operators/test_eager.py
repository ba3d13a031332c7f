"""The eager shortcut gives what the dispatcher gives, and hides from nothing that traces."""

import pytest
import torch
from support import assert_matches, check_derivatives, random_entries, trace
from torch.autograd.functional import hessian, jacobian
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint


@pytest.fixture
def entries():
    return random_entries()


def features(*shape, device="cpu"):
    return torch.randn(*shape, dtype=torch.float64, device=device, requires_grad=True)


@pytest.mark.parametrize(
    ("value_shape", "x_shape"), [((), (5,)), ((), (5, 3)), ((), (2, 5, 3)), ((2,), (5, 2, 3))]
)
def test_derivatives_in_x_alone(value_shape, x_shape, device):
    adj = random_entries(value_shape=value_shape).sparse(device)
    x = features(*x_shape, device=device)
    check_derivatives(adj.matmul, x)


@pytest.mark.parametrize("reduce", ["min", "max"])
@pytest.mark.parametrize(("value_shape", "x_shape"), [((), (2, 5, 19)), ((2,), (5, 2, 3))])
def test_extrema_without_the_argmax(reduce, value_shape, x_shape, device):
    adj = random_entries(value_shape=value_shape).sparse(device)
    x = features(*x_shape, device=device).detach()
    x.view(-1)[::3], x.view(-1)[::7] = torch.nan, -torch.inf
    expected, _ = getattr(torch.ops.fastsparse, f"spmm_{reduce}")(*adj.csr(), x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        out = adj.matmul(x, reduce)
    assert "fastsparse::_spmm_extreme_values" in {event.name for event in profile.events()}
    torch.testing.assert_close(out, expected, rtol=0, atol=0, equal_nan=True)


def test_batched_gradients_and_checkpoints(entries):
    adj, x, basis = entries.sparse(), features(5), torch.eye(7, dtype=torch.float64)
    (rows,) = torch.autograd.grad(adj @ x, x, basis, is_grads_batched=True)
    assert_matches(rows, entries.dense())
    checkpoint(adj.matmul, x, use_reentrant=False).sum().backward()
    assert_matches(x.grad, entries.dense().sum(0))


@pytest.mark.parametrize("order", [jacobian, hessian])
def test_a_penalty_on_vectorised_derivatives(order):
    entries, x = random_entries(5, 5), features(5)

    def penalty_gradient(a):
        def loss(x):
            return (a @ (a @ x).sin()).pow(2).sum()

        return torch.autograd.grad(
            order(loss, x, create_graph=True, vectorize=True).pow(2).sum(), x
        )

    torch.testing.assert_close(
        penalty_gradient(entries.sparse()), penalty_gradient(entries.dense())
    )


def test_a_product_inside_a_batched_backward_pass():
    entries, x = random_entries(5, 5), features(5)

    def penalty_gradient(a):
        hidden = x.sin()
        hidden.register_hook(lambda grad: a @ grad)
        basis = torch.eye(5, dtype=torch.float64)
        (rows,) = torch.autograd.grad(hidden**2, x, basis, create_graph=True, is_grads_batched=True)
        return torch.autograd.grad(rows.pow(2).sum(), x)

    torch.testing.assert_close(
        penalty_gradient(entries.sparse()), penalty_gradient(entries.dense())
    )


def test_values_edited_before_the_backward_pass_are_refused(entries):
    adj = entries.sparse()
    out = adj @ features(5)
    adj.storage.value().mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_a_traced_backward_pass_holds_the_operator_and_not_the_cache(entries):
    x = features(5)
    out = entries.sparse() @ x
    traced = make_fx(lambda grad: torch.autograd.grad(out, x, grad)[0])(torch.ones_like(out))
    assert "spmm_transposed" in traced.code
    grad = torch.randn_like(out)
    assert_matches(traced(grad), grad @ entries.dense())


def test_jit_trace_records_the_operator(entries):
    adj = entries.sparse()
    assert "fastsparse::spmm_sum" in str(trace(lambda x: adj @ x, features(5)).graph)


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_the_wrappers_that_outlive_a_transform_keep_their_gradients(reduce):
    """vjp's function runs after its transform, and only autograd outside of it follows x."""
    adj, x, cotangent = (
        random_entries(unique=True).sparse(),
        features(5, 2),
        features(7, 2).detach(),
    )
    value = adj.storage.value().requires_grad_()

    def product(value):
        return adj.set_value(value, "coo").matmul(x, reduce)

    by_func = torch.func.vjp(product, value.detach())[1](cotangent)
    by_autograd = torch.autograd.grad(product(value), value, cotangent, create_graph=True)
    torch.testing.assert_close(
        *(torch.autograd.grad(g.square().sum(), x) for (g,) in (by_func, by_autograd))
    )
