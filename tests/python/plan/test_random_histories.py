"""Two matrices of the same sizes go through random edits, copies, modes and transforms."""

import copy
import functools
import pickle
import random

import pytest
import torch
from support import assert_matches
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import checkpoint

from fastsparse import SparseTensor

SIZE, NNZ = 6, 14


class Tracked:
    """A matrix, beside plain lists of what it should hold."""

    def __init__(self):
        self.row, self.col = self.random_rows(), torch.randint(SIZE, (NNZ,))
        self.value = torch.randn(NNZ, dtype=torch.float64)
        parts = self.row.clone(), None, self.col.clone(), self.value.clone()
        self.adj = SparseTensor(*parts, (SIZE, SIZE), is_sorted=True)

    @staticmethod
    def random_rows():
        return torch.randint(SIZE, (NNZ,)).sort()[0]

    def dense(self):
        zeros = torch.zeros(SIZE, SIZE, dtype=torch.float64)
        return zeros.index_put((self.row, self.col), self.value, accumulate=True)

    def edit(self, rng):
        """Through a copy, and in a way that no version counter sees."""
        storage, part = self.adj.copy().storage, rng.choice(["row", "rowptr", "col", "value"])
        if part == "value":
            self.value = torch.randn_like(self.value)
            storage.value().data.copy_(self.value)
            return
        if part == "col":
            new = self.col = torch.randint(SIZE, (NNZ,))
        else:
            self.row = self.random_rows()
            new = (
                self.row if part == "row" else torch.searchsorted(self.row, torch.arange(SIZE + 1))
            )
        getattr(storage, part)().data.copy_(new)
        with torch.inference_mode(rng.random() < 0.3):
            storage.clear_cache_()

    def replace_by_copy(self, rng):
        self.adj = rng.choice(COPIES)(self.adj)

    def derive(self, rng):
        function = rng.choice(DERIVED)
        rng.choice(MODES)(lambda: function(self.adj))


def under(context):
    def run(function):
        with context():
            function()

    return run


COPIES = [
    SparseTensor.copy,
    SparseTensor.clone,
    copy.deepcopy,
    lambda adj: pickle.loads(pickle.dumps(adj)),
    lambda adj: pytree.tree_map(lambda leaf: leaf, adj),
    lambda adj: adj.set_value(adj.storage.value().clone(), "coo"),
]
DERIVED = [
    SparseTensor.fill_cache_,
    SparseTensor.coo,
    SparseTensor.csr,
    SparseTensor.t,
    lambda adj: adj.storage.rowcount(),
    lambda adj: adj.storage.csc2csr(),
]
MODES = [
    under(torch.enable_grad),
    under(torch.inference_mode),
    under(lambda: torch.device("cpu")),
    lambda f: torch.func.grad(lambda x: (f(), x * x)[1])(torch.ones(())),
    lambda f: make_fx(lambda x: (f(), x)[1], tracing_mode="fake", _allow_non_fake_inputs=True)(
        torch.ones(())
    ),
]


def model(a, b, x):
    return (a.matmul(b.matmul(x).tanh()) + b.t().matmul(x)).square().sum()


def by_autograd(function, a, b, x):
    x = x.clone().requires_grad_()
    loss = function(a, b, x)
    return torch.autograd.grad(loss, x)[0], loss


def offloaded(a, b, x):
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda packed: packed):
        return model(a, b, x)


def traced(a, b, x):
    return make_fx(lambda x: model(a, b, x))(x)(x)


@pytest.fixture(scope="module")
def steps():
    """Ways to get the gradient and the loss."""
    torch.compiler.reset()
    functions = [
        model,
        offloaded,
        traced,
        functools.partial(checkpoint, model, use_reentrant=False),
        torch.compile(model, backend="aot_eager", fullgraph=True),
    ]
    by_func = torch.func.grad_and_value(model, argnums=2)
    return [
        *(functools.partial(by_autograd, function) for function in functions),
        by_func,
        lambda a, b, x: [y[0] for y in torch.vmap(by_func, (None, None, 0))(a, b, x[None])],
        lambda a, b, x: (torch.func.jacfwd(lambda x: model(a, b, x))(x), model(a, b, x)),
    ]


@pytest.mark.parametrize("seed", range(6))
def test_results_and_gradients_match_dense(seed, steps):
    torch.manual_seed(seed)
    rng, pair = random.Random(seed), [Tracked(), Tracked()]
    for _ in range(40):
        rng.choice([Tracked.edit, Tracked.replace_by_copy, Tracked.derive])(rng.choice(pair), rng)
        rng.shuffle(pair)
        x = torch.randn(SIZE, 2, dtype=torch.float64)
        actual = rng.choice(steps)(pair[0].adj, pair[1].adj, x)
        expected = by_autograd(model, pair[0].dense(), pair[1].dense(), x)
        for part, reference in zip(actual, expected, strict=True):
            assert_matches(part, reference)
        each = rng.choice(pair)
        assert_matches(each.adj.coalesce().to_dense(), each.dense())
        assert_matches(each.adj.storage.rowcount(), each.row.bincount(minlength=SIZE))
        assert_matches(each.adj.storage.colptr().diff(), each.col.bincount(minlength=SIZE))
