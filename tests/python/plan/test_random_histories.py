"""Two matrices of the same sizes go through random edits, ages, copies, modes and transforms."""

import copy
import functools
import pickle
import random

import pytest
import torch
from support import assert_matches, script
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import checkpoint

from fastsparse import SparseModule, SparseTensor

SIZE, NNZ = 6, 14
PARTS = ["row", "rowptr", "col", "value"]
VIEWS = [lambda tensor: tensor, lambda tensor: tensor.data, torch.Tensor.numpy, torch.from_dlpack]


class Tracked:
    """A matrix, beside plain lists of what it should hold."""

    def __init__(self):
        self.row, self.col = self.random_rows(), torch.randint(SIZE, (NNZ,))
        self.value = torch.randn(NNZ, dtype=torch.float64)
        self.rebuild(None)

    def rebuild(self, rng):
        self.given = torch.stack([self.row, self.col])
        self.adj = SparseTensor.from_edge_index(self.given, self.value.clone(), (SIZE, SIZE), True)
        self.held = {}  # writable views that were taken at some earlier time

    @staticmethod
    def random_rows():
        return torch.randint(SIZE, (NNZ,)).sort()[0]

    def dense(self):
        zeros = torch.zeros(SIZE, SIZE, dtype=torch.float64)
        return zeros.index_put((self.row, self.col), self.value, accumulate=True)

    def random_edit(self, part):
        """Notes a new content for that part, and returns it."""
        if part == "value":
            self.value = torch.randn_like(self.value)
        elif part == "col":
            self.col = torch.randint(SIZE, (NNZ,))
        else:
            self.row = self.random_rows()
        is_pointers = part == "rowptr"
        return (
            torch.searchsorted(self.row, torch.arange(SIZE + 1))
            if is_pointers
            else getattr(self, part)
        )

    def hold(self, rng):
        part = rng.choice(PARTS)
        self.held[part] = rng.choice(VIEWS)(getattr(self.adj.copy().storage, part)())

    def let_go(self, rng):
        self.held = {}

    def edit(self, rng):
        part = rng.choice(PARTS)
        view = self.held.get(part)
        if view is None:
            view = rng.choice(VIEWS)(getattr(self.adj.copy().storage, part)())
        if part in ("row", "rowptr"):
            self.adj.t()  # an earlier edit of the other form has to be seen first
        new = self.random_edit(part)
        view[:] = new if torch.is_tensor(view) else new.numpy()
        if rng.random() < 0.3:
            with torch.inference_mode(rng.random() < 0.3):
                self.adj.clear_cache_()

    def assign(self, rng):
        part, self.held = rng.choice(PARTS), {}
        self.held[part] = self.random_edit(part).clone()
        setattr(self.adj.storage, f"_{part}", self.held[part])

    def edit_what_is_not_the_matrix(self, rng):
        storage = self.adj.storage
        derived = storage.rowcount(), storage.colptr(), storage.csr2csc(), *self.adj.csc()[:2]
        for tensor in self.given, *derived, self.adj.to_torch_sparse_csr_tensor().col_indices():
            tensor.numpy()[:] = 0

    def age(self, rng):
        x = torch.ones(SIZE, 2, dtype=torch.float64, requires_grad=True)
        for _ in range(rng.choice([1, 2, 20, 40])):
            (self.adj @ x).sum().backward()

    def replace_by_copy(self, rng):
        self.adj, self.held = rng.choice(COPIES)(self.adj), {}

    def derive(self, rng):
        function = rng.choice(DERIVED)
        rng.choice(MODES)(lambda: function(self.adj))


def under(context):
    def run(function):
        with context():
            function()

    return run


EVENTS = [
    *[Tracked.edit] * 4,
    Tracked.hold,
    Tracked.let_go,
    Tracked.assign,
    Tracked.rebuild,
    Tracked.edit_what_is_not_the_matrix,
    Tracked.age,
    Tracked.replace_by_copy,
    Tracked.derive,
]
COPIES = [
    SparseTensor.copy,
    SparseTensor.clone,
    copy.deepcopy,
    lambda adj: pickle.loads(pickle.dumps(adj)),
    lambda adj: pytree.tree_map(lambda leaf: leaf, adj),
    lambda adj: SparseModule(adj)(),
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


def by_products(product, transposed_product):
    return lambda a, b, x: (
        (product(a, product(b, x).tanh()) + transposed_product(b, x)).square().sum()
    )


def product(adj: SparseTensor, x: torch.Tensor) -> torch.Tensor:
    return adj.matmul(x)


def transposed_product(adj: SparseTensor, x: torch.Tensor) -> torch.Tensor:
    return adj.t().matmul(x)


def traced(a, b, x):
    return make_fx(lambda x: model(a, b, x))(x)(x)


@pytest.fixture(scope="module")
def steps():
    """Ways to get the gradient and the loss."""
    torch.compiler.reset()
    compile_whole = functools.partial(torch.compile, backend="aot_eager", fullgraph=True)
    functions = [
        model,
        offloaded,
        traced,
        functools.partial(checkpoint, model, use_reentrant=False),
        by_products(*map(compile_whole, [product, transposed_product])),
    ]
    if hasattr(torch.jit, "script"):
        functions.append(by_products(script(product), script(transposed_product)))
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
        for _ in range(3):
            rng.choice(EVENTS)(rng.choice(pair), rng)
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
        assert_matches(torch.stack(each.adj.coo()[:2]), torch.stack([each.row, each.col]))
        assert_matches(each.adj.sum(0), each.dense().sum(0))
