"""Each private torch name still does what the package relies on."""

import torch
from support import script
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

from fastsparse import _torch_private as private


def test_below_autograd_records_nothing():
    x = torch.ones(1, requires_grad=True)
    assert private.call_below_autograd(torch.mul, x, 2).grad_fn is None


def test_transforms_and_forward_mode_are_seen():
    seen = []

    def look(x):
        with private.outer_tangents_tracked() as is_nested:
            seen.append((private.in_func_transform(), private.in_forward_ad(), is_nested))
        return x * x

    x = torch.ones(())
    look(x)
    torch.func.grad(look)(x)
    with forward_ad.dual_level():
        look(x)
    torch.func.jacfwd(torch.func.jacfwd(look))(x)
    assert seen == [
        (False, False, False),
        (True, False, False),
        (False, True, False),
        (True, True, True),
    ]


def test_whatever_watches_operators_ends_plain_eager_mode():
    seen = []

    def look(x):
        seen.append(private.is_plain_eager())
        return x * x

    x = torch.ones(())
    look(x)
    assert seen.pop()
    torch.func.grad(look)(x)
    torch.compile(look, backend="eager", fullgraph=True)(x)
    for mode in (forward_ad.dual_level(), FlopCounterMode(display=False), torch.device("cpu")):
        with mode:
            look(x)
    assert seen == [False] * 5


def test_a_batched_gradient_is_not_plain():
    x, seen = torch.nn.Parameter(torch.ones(2)), []
    out = x * 2
    out.register_hook(lambda grad: seen.append(private.is_plain(grad)))
    torch.autograd.grad(out, x, torch.eye(2), is_grads_batched=True)
    assert seen == [False]
    assert private.is_plain(x)


def test_arguments_of():
    arguments = private.arguments_of(torch.ops.fastsparse.csr2csc.default)
    assert arguments == {"rowptr": None, "col": None, "num_cols": None, "int32": False}


def test_tensor_arguments_of():
    operator = torch.ops.fastsparse.sddmm.default
    assert private.tensor_arguments_of(operator) == {"rowptr", "col", "a", "b", "cache"}


def test_version_of():
    x = torch.ones(1)
    assert private.version_of(x) < private.version_of(x.add_(1))
    with torch.inference_mode():
        assert private.version_of(torch.ones(1)) == 0


def test_native_operators():
    names = private.native_operators()
    assert {"spmm_sum", "gather"} <= set(names)
    assert "spmm_transposed" not in names


class Box:
    def __init__(self, size: int):
        self.size = size

    @private.python_only
    def anything(self, *args, **kwargs):
        return lambda: args


def box_size(size: int) -> int:
    return Box(size).size


def test_python_only_hides_a_method():
    assert script(box_size)(3) == 3
