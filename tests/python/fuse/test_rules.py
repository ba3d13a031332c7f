"""Each function that fuses gives what PyTorch gives, and stores no message."""

import pytest
import torch
from fuse_support import (
    EDGES,
    NODES,
    added,
    assert_same_when_fused,
    derivatives,
    ends,
    fused,
    randn,
)
from pretend_gpu import pretend_gpu
from torch.nn import functional

import torch_scatter

WIDTH = 24
UNARY = [
    "neg",
    "abs",
    "sin",
    "cos",
    "tanh",
    "sigmoid",
    "erf",
    "square",
    "relu",
    "exp",
    "expm1",
    "reciprocal",
]
ACTIVATIONS = [
    "relu",
    "relu6",
    "silu",
    "mish",
    "selu",
    "elu",
    "gelu",
    "softplus",
    "logsigmoid",
    "leaky_relu",
    "hardtanh",
]
ELEMENTWISE = {
    **{name: getattr(torch, name) for name in UNARY},
    **{f"F.{name}": getattr(functional, name) for name in ACTIVATIONS},
    **{f"pow {p}": lambda a, p=p: a.abs() ** p for p in (-2, -0.5, 0.5, 1, 2, 3, 5, 1.7)},
    "logs": lambda a: a.abs().log() + a.abs().log1p(),
    "roots": lambda a: a.abs().sqrt() + a.abs().rsqrt(),
    "gelu by tanh": lambda a: functional.gelu(a, approximate="tanh"),
    "softplus with options": lambda a: functional.softplus(a, 2, 1),
    "clamp": lambda a: a.clamp(-1, 1) + a.clamp_min(0) + a.clip(max=2),
    "numbers": lambda a: (1 - a) * 2 + 3 / a - torch.add(a, a, alpha=0.5),
    "masks": lambda a: a * ((a > 0) & ~(a >= 2) | (a == -1)).to(a.dtype) + a * (a != 1),
    "masked_fill": lambda a: a.masked_fill(a < 0, 2.0).where(a <= 1, a * a),
    "ties": lambda a: torch.maximum(a, a * a) + torch.minimum(-a, a),
    "sign and floor": lambda a: a * a.detach().sign() + a.detach().floor(),
}
FEATURES = {
    "heads": lambda a: a.view(-1, 2, 12) * a.unflatten(1, (2, 12)).sum(-1, keepdim=True),
    "mean of heads": lambda a: a.reshape(a.size(0), 2, 3, 4).mean((1, 3)).unsqueeze(2) * a[:, None],
    "parts": lambda a: torch.cat([*a.split([20, 4], 1)[::-1], a[:, 3:9], a[:, 5, None]], -1),
    "steps": lambda a: torch.stack([a[:, ::2], -a.view(-1, 12, 2)[..., 1]], 2).flatten(1),
    "unbind": lambda a: torch.addcmul(*a.view(-1, 3, 8).unbind(1), value=2),
    "expand": lambda a: a[:, None, :].expand(-1, 2, -1) * a.narrow(1, 2, 2).unsqueeze(-1),
    "edges last": lambda a: (a.t().contiguous() * a.t().contiguous().sum(0)).t().contiguous(),
    "norms": lambda a: functional.normalize(a) * torch.linalg.vector_norm(a, 1, -1, True),
    "layer norm": lambda a: functional.layer_norm(a, [WIDTH], torch.arange(24.0).to(a)),
    "softmax": lambda a: a.view(-1, 3, 8).softmax(1).flatten(1) + functional.softmax(a * 400, -1),
    "repeat": lambda a: a.view(-1, 2, 12).repeat(1, 2, 3),
    "power of tensors": lambda a: a.sigmoid() ** a.cos(),
    "in place": lambda a: functional.relu(a.clone().mul_(2).add_(a), inplace=True).sigmoid(),
    "dropout": lambda a: functional.dropout(a, 0.4) + a.new_empty(a.shape).uniform_(),
}


@pytest.mark.parametrize("name", ELEMENTWISE | FEATURES)
def test_a_function_of_the_message(name, device):
    function = (ELEMENTWISE | FEATURES)[name]
    x, (src, dst) = randn(NODES, WIDTH, device=device), ends(device)
    assert_same_when_fused(lambda x, src, dst: added(function(x[src]), dst), x, src, dst)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_values_and_gradients_at_kinks_and_far_out(name, dtype):
    def layer(x, index):
        return ELEMENTWISE[name](x[index])

    kinks = [-1, 1, 2, 6, -30, 30, 1e-3] + [0] * (not name.startswith(("pow", "roots", "logs")))
    x, index = torch.tensor([kinks] * 2, dtype=dtype, requires_grad=True), torch.arange(2)
    results = [function(x, index) for function in (fused(layer), layer)]
    gradients = [torch.autograd.grad(each.sum(), x) for each in results]
    torch.testing.assert_close(*zip(results, gradients, strict=True), equal_nan=True)
    nan = torch.full((2, 3), torch.nan, dtype=dtype)
    torch.testing.assert_close(fused(layer)(nan, index), layer(nan, index), equal_nan=True)


def slots(index):
    return index[:, None].expand(-1, WIDTH)


GATHERS = {
    "subscript": lambda x, src: x[src],
    "subscript with slices": lambda x, src: x.view(-1, 2, 12)[src, :, None].flatten(1),
    "subscript after an ellipsis": lambda x, src: x[None][..., src, :][0],
    "index_select": lambda x, src: torch.index_select(x, 0, src.int()),
    "of the last axis": lambda x, src: x.t().index_select(1, src).t().contiguous(),
    "gather": lambda x, src: x.gather(0, slots(src)),
    "embedding": lambda x, src: functional.embedding(src, x),
}
SCATTERS = {
    "index_add": lambda m, dst, x: x.index_add(0, dst, m, alpha=0.5),
    "scatter_add_": lambda m, dst, x: x.cos().scatter_add_(0, slots(dst), m),
    "index_put": lambda m, dst, x: x.index_put((dst,), m, accumulate=True),
    **{
        f"{reduce} {include_self}": lambda m, dst, x, how=(reduce, include_self): (
            x.detach().clone().scatter_reduce_(0, slots(dst), m, how[0], include_self=how[1])
        )
        for reduce in ("sum", "mean", "amin", "amax")
        for include_self in (False, True)
    },
    **{
        f"torch_scatter {reduce}": lambda m, dst, x, reduce=reduce: torch_scatter.scatter(
            m, dst, 0, dim_size=NODES, reduce=reduce
        )
        for reduce in ("sum", "mean", "min", "max")
    },
    "argmax": lambda m, dst, x: torch_scatter.scatter_max(m, dst, 0, dim_size=NODES),
    "segment_csr": lambda m, dst, x: torch_scatter.segment_csr(m, dst.new_tensor([0, 7, 7, EDGES])),
}


@pytest.mark.parametrize("name", GATHERS)
def test_a_spelling_of_the_gather(name, device):
    x, (src, dst) = randn(NODES, WIDTH, device=device), ends(device)
    assert_same_when_fused(lambda x, src, dst: added(GATHERS[name](x, src).sin(), dst), x, src, dst)


@pytest.mark.parametrize("name", SCATTERS)
def test_a_spelling_of_the_scatter_with_ties(name, device):
    def layer(x, src, dst):
        return SCATTERS[name](x[src].relu() * 2, dst, x)

    assert_same_when_fused(layer, randn(NODES, WIDTH, device=device), *ends(device))


@pytest.mark.parametrize("name", [name for name in SCATTERS if "max" in name or "min" in name])
def test_an_extremum_keeps_its_rule_for_nan(name, device):
    def layer(x, src, dst):
        return SCATTERS[name](x[src], dst, torch.zeros_like(x))

    x, (src, dst) = randn(NODES, WIDTH, device=device), ends(device)
    x.data[0], x.data[:, 0], x.data[:, 1], x.data[1:, 2] = (
        torch.nan,
        torch.nan,
        torch.inf,
        -torch.inf,
    )
    assert_same_when_fused(layer, x, src, dst, order=1, equal_nan=True)


@pytest.mark.parametrize("heads", [1, 3])
@pytest.mark.parametrize("is_learned", [False, True])
def test_weighted_sums(heads, is_learned, device):
    def layer(x, w, scale, src, dst):
        return added(x[src] * w, dst), added(scale[dst] * x[src] * w[:, :1] * 0.5, src * 0 + dst)

    x, w = randn(NODES, heads, 8, device=device), randn(EDGES, heads, 1, device=device)
    scale = randn(NODES, 1, 1, device=device)
    assert_same_when_fused(layer, x, w.detach().requires_grad_(is_learned), scale, *ends(device))


def test_a_sum_of_embeddings(device):
    def layer(x, a, b, c, src, dst, kinds):
        embedded = a[kinds[:, 0]] + b[kinds[:, 1]] + c[kinds[:, 2] * 0]
        return added((x[src] + embedded).tanh(), dst)

    tables = [randn(size, WIDTH, device=device) for size in (NODES, 5, 6, 2)]
    assert_same_when_fused(
        layer, *tables, *ends(device), torch.randint(5, (EDGES, 3), device=device)
    )


def test_a_batch_axis_and_relations(device):
    def layer(x, relations, src, dst, kind):
        return added(x.index_select(1, src) * relations[:, kind], dst, 1)

    x, relations = randn(2, NODES, 9, device=device), randn(2, 3, 9, device=device)
    assert_same_when_fused(layer, x, relations, *ends(device), ends(device)[0] % 3, order=3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("weights", [torch.float32, torch.float16, torch.int64, torch.bool])
def test_dtypes_are_promoted_as_in_torch(dtype, weights, device):
    def layer(x, w, src, dst):
        return added((x[src] * w).tanh() * 0.5, dst), added(x[src], dst)

    x, (src, dst) = randn(NODES, WIDTH, device=device, dtype=dtype), ends(device)
    w = torch.randint(3, (EDGES, 1), device=device).to(weights)
    actual = derivatives(fused(layer), (x, w, src, dst), 1)
    assert [a.dtype for a in actual] == [e.dtype for e in derivatives(layer, (x, w, src, dst), 1)]
    exact = derivatives(layer, (x.detach().double().requires_grad_(), w, src, dst), 1)
    error = 60 * torch.finfo(dtype).eps
    torch.testing.assert_close(actual, exact, check_dtype=False, rtol=error, atol=error)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a.cumsum(1),
        lambda a: a - a.mean(0),
        lambda a: a.flip(0),
        lambda a: (a.view(-1, 2, 12).transpose(0, 1) * 2).transpose(0, 1).view(-1, WIDTH),
        lambda a: a.view(-1, 2, 12).transpose(1, 2).reshape(-1, WIDTH),
        lambda a: a.view(WIDTH, -1).t().reshape(-1, WIDTH),
        lambda a: torch.cat([a[1:], a[:1]]),
        lambda a: a.float().double(),
        lambda a: torch.ones(EDGES, EDGES, dtype=a.dtype) @ a,
    ],
)
def test_what_has_no_rule_runs_as_written(function):
    def layer(x, src, dst):
        return added(function(x[src] * x[dst]).tanh() * x[src], dst)

    assert_same_when_fused(layer, randn(NODES, WIDTH), *ends(), outcome="partly fused")


def test_a_long_message_and_many_operands():
    def layer(x, src, dst):
        message = x[src]
        for step in range(70):
            message = (message + (x * step)[dst]).sin()
        return added(message, dst)

    assert_same_when_fused(layer, randn(NODES, 2), *ends(), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("bad", [NODES, -NODES - 1])
@pytest.mark.parametrize("end", [0, 1])
def test_a_bad_index_raises_torchs_error(bad, end):
    indices = [each.clone() for each in ends()]
    indices[end][7] = bad
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        fused(lambda x, src, dst: added(x[src], dst))(randn(NODES, WIDTH), *indices)


def test_results_do_not_depend_on_the_number_of_threads(restore_threads):
    def layer(x, p, src, dst):
        return added((x[src] * p).sigmoid() * x[dst], dst)

    args = (
        randn(NODES, 40, dtype=torch.float32),
        randn(40, dtype=torch.float32),
        *ends("cpu", 60_000),
    )
    found = []
    for count in 1, 3:
        torch.set_num_threads(count)
        found.append(derivatives(fused(layer), args, 1))
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_segments_that_leave_out_edges_on_a_gpu(reduce):
    source, _ = ends()
    pointers = torch.tensor([2, 7, 7, EDGES - 3])
    with pretend_gpu():
        assert_same_when_fused(
            lambda x, source: torch_scatter.segment_csr(x[source], pointers, reduce=reduce),
            randn(NODES, WIDTH),
            source,
        )
