"""Linear layers and networks on the edges."""

import copy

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
    outcomes,
    randn,
    small_tiles,  # noqa: F401 - a fixture
)
from torch import nn
from torch.nn import functional
from torch.nn.functional import linear, silu

from fastsparse._fuse.programs import execution, tiles, walks

WIDTH = 16


def largest(messages, dst):
    slots = dst[:, None].expand_as(messages)
    base = messages.new_zeros(NODES, messages.size(1))
    return base.scatter_reduce(0, slots, messages, "amax", include_self=False)


def wide(w, count):
    return torch.cat([w.roll(step, 1) for step in range(count)], 1)


def towers(x, e, w, b, j, i):
    both = torch.cat([x.view(-1, 2, 8)[i], x.view(-1, 2, 8)[j], e[:, None, :8].repeat(1, 2, 1)], -1)
    parts = [linear(both[:, at], wide(w, 2)[at::2, :24], b[at::2]) for at in range(2)]
    return added(torch.stack(parts, 1).tanh(), i)


def vectors(x, e, w, b, j, i):
    v, offset = torch.stack([x, x.sin(), x.cos()], 1), x[:, :3][j] - x[:, :3][i]
    scalar, along = (x.repeat(1, 2)[j] * linear(e[:, :5], wide(w, 2).t()[:, :5])).chunk(2, -1)
    mixed = linear(v[j] * scalar[:, None], w, b) + along[:, None] * offset[..., None]
    return added(mixed.tanh(), i), added(mixed, i), added(scalar, i)


def radial_basis(x, e, w, b, j, i):
    distance = (x[:, :3][j] - x[:, :3][i] + 0.1).norm(dim=1, keepdim=True)
    basis = (-((distance - torch.arange(WIDTH).to(x) / 4) ** 2)).exp()
    return added(x[j] * linear(functional.softplus(linear(basis, w, b)), w) * distance.cos(), i)


# Each takes features by node and by edge, a matrix, a bias, the sources and the targets.
LAYERS = {
    "of a gather": lambda x, e, w, b, j, i: added(linear(x[j], w, b).tanh(), i),
    "of both ends": lambda x, e, w, b, j, i: added(
        linear(torch.cat([x[i], x[j] - x[i], e], 1), wide(w, 3), b).tanh(), i
    ),
    "of a scaled sum": lambda x, e, w, b, j, i: added(
        linear(e[:, :1] * x[j] - 2 * x[i], w).sin(), i
    ),
    "of edge features": lambda x, e, w, b, j, i: added(
        linear(silu(linear(e[:, :9], w[:, :9], b)), w) * x[j], i
    ),
    "without a gather": lambda x, e, w, b, j, i: added(linear(e, w, b).sin(), i),
    "before a sum": lambda x, e, w, b, j, i: added(linear(x[j] * x[i], w, b), i),
    "before a weighted sum": lambda x, e, w, b, j, i: added(
        x[i] - e[:, :1] * linear(x[j] * x[i], w, b), i
    ),
    "twice before a sum": lambda x, e, w, b, j, i: added(
        linear(linear(x[j], w[:5]), w[:, :5], b), i
    ),
    "before a maximum": lambda x, e, w, b, j, i: largest(
        linear(linear(torch.cat([x[i], x[j] - x[i]], 1), wide(w, 2)).relu(), w, b), i
    ),
    "with several reductions": lambda x, e, w, b, j, i: [
        reduce(message, i)
        for message in [linear(silu(linear(x[j] * x[i], w)), w, b)]
        for reduce in (added, largest, lambda a, i: added(a * a, j))
    ],
    "to one number": lambda x, e, w, b, j, i: added(
        (linear(x[j] * x[i], w).tanh() @ b)[:, None] * x[j], i
    ),
    "by matmul": lambda x, e, w, b, j, i: added(torch.mm((x[j] * x[i]) @ w.t(), w).sin(), i),
    "by bmm": lambda x, e, w, b, j, i: added(
        x[j][:, None, :4] @ linear(e, w).view(-1, 4, 4).tanh(), i
    ),
    "with LayerNorm and PReLU": lambda x, e, w, b, j, i: added(
        functional.prelu(functional.layer_norm(linear(x[j] * x[i], w), [WIDTH], b, w[0]), w[1]), i
    ),
    "with a softmax over heads": lambda x, e, w, b, j, i: added(
        (
            linear(x[j] - x[i], w[:3]).softmax(1)[..., None] * linear(x[j], w[:15]).view(-1, 3, 5)
        ).sum(1),
        i,
    ),
    "with towers": towers,
    "with vectors": vectors,
    "with a radial basis": radial_basis,
}


def arguments(device="cpu", dtype=torch.float64, num_edges=EDGES):
    shapes = (NODES, WIDTH), (num_edges, WIDTH), (WIDTH, WIDTH), (WIDTH,)
    x, e, w, b = (randn(*shape, device=device, dtype=dtype) for shape in shapes)
    w.data /= 4
    return x, e, w, b, *ends(device, num_edges)


@pytest.mark.parametrize("num_edges", [EDGES, NODES + 2])
@pytest.mark.parametrize("name", LAYERS)
def test_a_linear(name, num_edges, device):
    assert_same_when_fused(LAYERS[name], *arguments(device, num_edges=num_edges))


def test_a_third_derivative(device):
    assert_same_when_fused(LAYERS["of both ends"], *arguments(device), order=3)


def test_batched_gradients():
    x, e, w, b, j, i = arguments()
    found = []
    for layer in fused(LAYERS["of both ends"]), LAYERS["of both ends"]:
        out = layer(x, e, w, b, j, i)
        seeds = torch.stack([out.detach(), out.detach().cos()])
        found.append(torch.autograd.grad(out, [x, e, w, b], seeds, is_grads_batched=True))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("autocast", [False, True])
def test_float32_and_autocast(name, autocast, device):
    args = arguments(device, torch.float32)
    doubles = [a.detach().double().requires_grad_() if a.requires_grad else a for a in args]

    def layer(*args):
        with torch.autocast(device.type, torch.bfloat16, autocast):
            return LAYERS[name](*args)

    actual, theirs = derivatives(fused(layer), args, 1), derivatives(layer, args, 1)
    assert [each.dtype for each in actual] == [each.dtype for each in theirs]
    for ours, own, exact in zip(actual, theirs, derivatives(LAYERS[name], doubles, 1), strict=True):
        assert (ours - exact).norm() <= 4 * (own - exact).norm() + 1e-6 * exact.norm()


@pytest.fixture
def products_on_edges(monkeypatch):
    """Counts the products and outer products that the kernel runs for each edge."""
    found, interpret = [], walks.Walk._interpret

    def count(walk, code):
        if walk.num_edges == EDGES:
            outers = code.results[1 :: walks.kernel.RESULT_SIZE].count(4)
            found.append(len(code.matrices) + outers)
        return interpret(walk, code)

    monkeypatch.setattr(walks.Walk, "_interpret", count)
    return found


@pytest.mark.parametrize(
    ("name", "count"),
    [("of a gather", 0), ("before a sum", 0), ("before a weighted sum", 1), ("of both ends", 4)],
)
def test_products_leave_the_edges(name, count, products_on_edges):
    """One that stays runs forward, again in the backward pass, and for each of its gradients."""
    derivatives(fused(LAYERS[name]), arguments(), 1)
    assert sum(products_on_edges) == count


def test_forces_skip_the_gradients_of_the_weights(products_on_edges):
    x, *others = arguments()
    torch.autograd.grad(fused(LAYERS["of edge features"])(x, *others).sum(), x)
    assert sum(products_on_edges) == 4


def gate_and_message(x, e, w, b, j, i):
    message = linear(x[j] * x[i], w).tanh()
    return added(message * (message @ b)[:, None], i), added(message, j)


def test_two_sums_of_a_message_have_one_backward_pass(products_on_edges):
    x, e, w, b, j, i = arguments()
    loss = sum(each.sin().sum() for each in fused(gate_and_message)(x, e, w, b, j, i))
    products_on_edges.clear()
    loss.backward()
    assert len(products_on_edges) == 1


def test_a_hook_may_edit_the_gradient_of_the_first_sum():
    def layer(*args):
        first, second = gate_and_message(*args)
        first.register_hook(lambda grad: grad.clamp_(-0.1, 0.1))
        return first + second

    assert_same_when_fused(layer, *arguments(), order=1)


@pytest.mark.parametrize("used", [[0], [1], [0, 1]])
def test_either_sum_of_a_message_may_go_unused(used, device):
    found, args = [], arguments(device)
    for layer in fused(gate_and_message), gate_and_message:
        outs = layer(*args)
        loss = sum(outs[at].sin().sum() for at in used)
        options = {"allow_unused": True, "retain_graph": True}
        found.append([torch.autograd.grad(loss, args[at:4], **options) for at in (0, 2, 3)])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("width", [3, WIDTH])
@pytest.mark.parametrize("first_far", [0, NODES - 3])
def test_a_difference_of_close_rows_keeps_its_digits(width, first_far, device):
    def layer(x, w, j, i):
        return added(linear(x[j] - x[i], w).tanh(), i)

    x, w = (randn(size, width, device=device, dtype=torch.float32) for size in (NODES, 2))
    x.data[first_far:] += 1e4
    indices = torch.randint(NODES - 3, (2, EDGES), device=device)
    indices[:, 7] = torch.tensor([NODES - 3, NODES - 2])
    exact = derivatives(
        layer, [a.detach().double().requires_grad_() for a in (x, w)] + [*indices], 1
    )
    actual = derivatives(fused(layer), (x, w, *indices), 1)
    torch.testing.assert_close(actual, exact, check_dtype=False, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["of both ends", "before a sum", "before a maximum"])
def test_a_node_without_edges_may_hold_nan(name, device):
    args = arguments(device)
    args[0].data[-1] = torch.nan
    assert_same_when_fused(LAYERS[name], *args)


def test_a_maximum_keeps_its_gradient_if_cublas_rounds_otherwise(monkeypatch):
    """As when TF32 is on for the forward pass only."""
    x, e, w, _, j, i = arguments()
    monkeypatch.setattr(execution, "has_cuda_kernels", lambda _: True)

    def layer(x, e, w, j, i):
        return largest(linear(x[j] * e, w), i)

    ours, multiply = fused(layer)(x, e, w, j, i), tiles._multiply
    monkeypatch.setattr(tiles, "_multiply", lambda *args: multiply(*args) * (1 + 1e-12))
    found = (torch.autograd.grad(out.sum(), (x, e, w)) for out in (ours, layer(x, e, w, j, i)))
    torch.testing.assert_close(*found)


def test_a_maximum_of_some_columns_beside_a_sum_of_all(device):
    def layer(x, e, w, b, j, i):
        message = linear(torch.cat([x[i], x[j], e[:, :5]], 1), wide(w, 3)[:, :37], b)
        return largest(message[:, :5], i), added(message.tanh(), i)

    args = arguments(device, torch.float32)
    assert_same_when_fused(layer, *args, order=1, rtol=1e-4, atol=1e-4)


def test_a_linear_whose_columns_go_unused_gets_zeros(device):
    x, e, w, _, j, i = arguments(device)
    unused, found = randn(1100, WIDTH, device=device), []

    def layer(x, e, w, j, i):
        return added(torch.cat([linear(x[j], w), linear(e, unused)], 1)[:, :WIDTH].tanh(), i)

    for run in fused(layer), layer:
        found.append(torch.autograd.grad(run(x, e, w, j, i).sum(), (x, e, w, unused)))
    torch.testing.assert_close(*found)


def test_a_node_without_edges_gets_no_bias(device):
    args = arguments(device)
    args[3].data[0] = -torch.inf
    torch.testing.assert_close(fused(LAYERS["before a sum"])(*args), LAYERS["before a sum"](*args))


def test_a_sum_before_a_product_may_exceed_float16(device):
    def layer(x, w, j, i):
        with torch.autocast(device.type, torch.float16):
            return added(linear(x[j] * x[i], w).float(), i)

    x, w = torch.full((NODES, WIDTH), 200.0, device=device), torch.eye(WIDTH, device=device)
    indices = ends(device)
    torch.testing.assert_close(fused(layer)(x, w, *indices), layer(x, w, *indices))


def test_many_linear_steps_in_a_row(device):
    def layer(x, e, w, b, j, i):
        message = x[j] * x[i]
        for _ in range(7):
            message = linear(message, w) * e[:, :1].tanh() + message * e[:, 1:2].tanh()
        return added(message, i) / 20

    assert_same_when_fused(layer, *arguments(device))


def test_edge_features_are_not_copied_and_may_be_resized_afterwards():
    x, e, w, b, j, i = arguments()
    e = e.detach().clone()
    out = fused(LAYERS["without a gather"])(x, e, w, b, j, i)
    e.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()
    assert e.resize_(2 * EDGES, WIDTH).zero_().sum() == 0


def test_the_input_of_a_linear_still_gets_its_gradient(device):
    def layer(x, e, w, b, j, i):
        both = torch.cat([x[i], x[j]], 1)
        out = added(linear(both, wide(w, 2), b), i)
        return torch.autograd.grad(out.sin().sum(), both, create_graph=True)

    assert_same_when_fused(layer, *arguments(device), outcome=None)


def test_weights_and_edge_features_may_change_after_a_linear():
    def layer(x, e, w, b, j, i):
        e, w = e.detach().clone(), w.detach().clone()
        message = linear(e, w)
        e.zero_(), w.zero_()
        return added(message * x[j], i)

    assert_same_when_fused(layer, *arguments())


class MeshLayer(nn.Module):
    """Its network is both summed and added to the states of the edges."""

    def __init__(self):
        super().__init__()
        sizes = (3 * WIDTH, 64), (64, WIDTH)
        self.network = nn.Sequential(nn.Linear(*sizes[0]), nn.SiLU(), nn.Linear(*sizes[1]))

    def forward(self, x, e, j, i):
        message = self.network(torch.cat([e, x[i], x[j]], 1))
        return x + added(message, i), e + message


def test_edge_states_are_stored_once(device):
    layer, (x, e, _, _, j, i) = MeshLayer().to(device, torch.float64), arguments(device)

    def twice(x, e, j, i, *parameters):
        return layer(*layer(x, e, j, i), j, i)

    assert_same_when_fused(twice, x, e, j, i, *layer.parameters(), outcome="partly fused")
    assert "several programs would run its network" in outcomes()


def test_a_long_network_is_stored_when_it_is_needed_again(device):
    def layer(x, w, j, i):
        message = linear(linear(x[j] * x[i], w).tanh(), w.t()).tanh()
        return largest(message, i), added(message * x[j], j), added(message, i)

    x, w = randn(NODES, WIDTH, device=device), randn(128, WIDTH, device=device)
    w.data /= 8
    assert_same_when_fused(layer, x, w, *ends(device), outcome="partly fused")


def test_triplets(device):
    def layer(x, angles, w, j, i, incoming, outgoing):
        by_edge = silu(linear(torch.cat([x[i], x[j]], 1), wide(w, 2)))
        by_triplet = by_edge[incoming] * linear(linear(angles, w[:4, :7]), w[:, :4])
        return added(torch.zeros_like(by_edge).index_add(0, outgoing, by_triplet).tanh(), i)

    x, _, w, _, j, i = arguments(device)
    triplets = torch.randint(EDGES, (2, 3 * EDGES), device=device)
    angles = randn(3 * EDGES, 7, device=device)
    assert_same_when_fused(layer, x, angles, w, j, i, *triplets, outcome=None)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("options", [{}, {"momentum": None}, {"track_running_stats": False}])
def test_batch_norm_between_the_layers(training, options, device):
    def stage(inputs):
        return nn.Linear(inputs, WIDTH), nn.BatchNorm1d(WIDTH, **options), nn.LeakyReLU(0.2)

    ours = nn.Sequential(*stage(2 * WIDTH), *stage(WIDTH)).to(device, torch.float64).train(training)
    theirs, (x, _, _, _, j, i) = copy.deepcopy(ours), arguments(device)
    found = []
    for network, run in (ours, fused), (theirs, lambda layer: layer):

        def layer(x, j, i, *parameters, network=network):
            return largest(network(torch.cat([x[i], x[j] - x[i]], 1)), i)

        found.append(
            [derivatives(run(layer), (x, j, i, *network.parameters())), network.state_dict()]
        )
    assert outcomes() == {"fused"}
    torch.testing.assert_close(*found)


def test_batch_norm_keeps_the_digits_of_a_small_variance(device):
    def layer(x, j, i):
        return added(functional.batch_norm(x[j], None, None, training=True), i)

    x = randn(NODES, WIDTH, device=device, dtype=torch.float32).detach() + 1000
    indices = ends(device)
    exact = layer(x.double(), *indices).float()
    torch.testing.assert_close(fused(layer)(x, *indices), exact, rtol=0, atol=5e-3)


def test_forces_agree_with_finite_differences(device):
    def energy(x, w):
        return fused(radial_basis)(x, e, w, b, j, i).sin().sum()

    x, e, w, b, j, i = arguments(device)
    assert torch.autograd.gradcheck(energy, (x, w), fast_mode=True)
    assert torch.autograd.gradgradcheck(energy, (x, w), fast_mode=True)


def test_results_do_not_depend_on_the_number_of_threads(restore_threads):
    args, found = arguments(dtype=torch.float32, num_edges=60_000), []
    for count in 1, 3:
        torch.set_num_threads(count)
        out = fused(LAYERS["before a maximum"])(*args)
        found.append([out, torch.autograd.grad(out, [args[0], *args[2:4]], out.detach())])
    torch.testing.assert_close(*found, rtol=0, atol=0)
