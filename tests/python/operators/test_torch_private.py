"""Each private torch name does what the package relies on, and can be done without."""

import re
from pathlib import Path

import pytest
import torch
from support import run_python, script
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

import fastsparse
from fastsparse._ops.registration.derivatives import is_plain_call
from fastsparse._runtime import torch_private as private
from fastsparse._runtime.torchscript import python_only

# torch uses some of these names itself, so each is hidden only while fastsparse is imported. One
# interpreter imports torch, and a fork of it tries each name.
WITHOUT_EACH_NAME = """
import operator, os, traceback, torch

class Absent:
    def __get__(self, *_):
        raise AttributeError

def check(name):
    path, _, attribute = name.rpartition(".")
    owner = operator.attrgetter(path)(torch) if path else torch
    original = getattr(owner, attribute)
    setattr(owner, attribute, Absent()) if name == "Tensor._version" else delattr(owner, attribute)
    import fastsparse, torch_sparse
    assert fastsparse._runtime.torch_private._FOUND[name] is None
    setattr(owner, attribute, original)
    dense, x = torch.tensor([[0, 2.0], [3, 1]]), torch.ones(2, 1, requires_grad=True)
    out = fastsparse.SparseTensor.from_dense(dense) @ x
    assert out.tolist() == [[2], [4]]
    assert torch.autograd.grad(out.square().sum(), x)[0].tolist() == [[24], [16]]

for name in {names}:
    if os.fork() == 0:
        try:
            check(name)
        except BaseException:
            print(name, traceback.format_exc(), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0, name
"""


def test_this_torch_has_every_name():
    assert [name for name, found in private._FOUND.items() if found is None] == []


@pytest.mark.slow
def test_the_product_and_its_gradient_work_without_any_one_name():
    assert run_python(WITHOUT_EACH_NAME.format(names=list(private.NAMES))) == ""


def test_a_feature_says_which_name_it_lacks(monkeypatch):
    monkeypatch.setitem(private._FOUND, "autograd.forward_ad._set_fwd_grad_enabled", None)
    x = torch.ones(2)
    with pytest.raises(RuntimeError, match="_set_fwd_grad_enabled for forward-mode derivatives"):
        torch.func.jvp(fastsparse.SparseTensor.eye(2).matmul, (x,), (x,))


def test_private_names_are_only_reached_through_the_table():
    sources = Path(fastsparse.__file__).parent.rglob("*.py")
    private_name = re.compile(r"\btorch(?!\.ops\.)(\.\w+)*(\.| import )_(?!_)\w+")
    users = [path.name for path in sources if private_name.search(path.read_text())]
    assert private_name.search("torch._C._has_storage(x)")
    assert users == []


def test_below_autograd_records_nothing():
    x = torch.ones(1, requires_grad=True)
    assert private.call_below_autograd(torch.mul, (x, 2)).grad_fn is None


def test_transforms_and_forward_mode_are_seen():
    seen = []

    def look(x):
        seen.append((private.in_func_transform(), private.in_forward_ad()))
        return x * x

    x = torch.ones(())
    look(x)
    torch.func.grad(look)(x)
    with forward_ad.dual_level():
        look(x)
    torch.func.jacfwd(torch.func.jacfwd(look))(x)
    assert seen == [(False, False), (True, False), (False, True), (True, True)]


def test_whatever_watches_operators_ends_plain_eager_mode():
    seen = []

    def look(x):
        seen.append(is_plain_call((x,)))
        return x * x

    x = torch.ones(())
    look(x)
    assert seen.pop()
    torch.func.grad(look)(x)
    torch.compile(look, backend="eager", fullgraph=True)(x)
    for mode in (FlopCounterMode(display=False), torch.device("cpu")):
        with mode:
            look(x)
    assert seen == [False] * 4


def test_a_batched_gradient_is_not_plain():
    x, seen = torch.nn.Parameter(torch.ones(2)), []
    out = x * 2
    out.register_hook(lambda grad: seen.append(is_plain_call((grad,))))
    torch.autograd.grad(out, x, torch.eye(2), is_grads_batched=True)
    assert seen == [False]
    assert is_plain_call((x,))


def test_version_of():
    x = torch.ones(1)
    assert private.version_of(x) < private.version_of(x.add_(1))
    with torch.inference_mode():
        assert private.version_of(torch.ones(1)) == 0


@pytest.mark.parametrize("kind", ["forward", "forward_pre", "full_backward", "full_backward_pre"])
def test_hooks_are_seen(kind):
    module = torch.nn.Identity()
    assert not private.has_hooks(module)
    assert not private.has_hooks_for_every_module()
    with getattr(module, f"register_{kind}_hook")(print):
        assert private.has_hooks(module)
    if "backward" not in kind:  # which would decide the kind of all later backward hooks
        with getattr(torch.nn.modules.module, f"register_module_{kind}_hook")(print):
            assert private.has_hooks_for_every_module()


class Box:
    def __init__(self, size: int):
        self.size = size

    @python_only
    def anything(self, *args, **kwargs):
        return lambda: args


def box_size(size: int) -> int:
    return Box(size).size


def test_python_only_hides_a_method():
    assert script(box_size)(3) == 3
