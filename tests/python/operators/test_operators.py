"""Every operator in torch.ops.fastsparse, called directly."""

import importlib
import inspect
import pkgutil

import pytest
import torch
from support import check_derivatives, raises_fault, random_entries

import fastsparse
from fastsparse import _ops
from fastsparse._ops.indices import ind2ptr
from fastsparse._runtime.loader import native_operators

ops = torch.ops.fastsparse
GROUPED = ["sum", "mean", "mul", "min", "max", "std", "logsumexp", "softmax"]


def randn(*shape, device):
    return torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)


def arguments_for(name, device):
    rowptr, col, _ = random_entries(unique=True).sparse(device).csr()
    row = ops.ptr2ind(rowptr, 16)
    value, x, y = (randn(*shape, device=device) for shape in [(16,), (5, 3), (7, 3)])
    if name.startswith("scatter_"):
        return randn(2, 16, 3, device=device), 1, 6, col
    if name in ("spmm_sum", "spmm_mean", "spmm_min", "spmm_max"):
        return rowptr, col, value, x
    return {
        "spmm_transposed": (rowptr, col, value, y, 5),
        "sddmm": (rowptr, col, y, x),
        "_sum_along_dim": (x, 0, 4, col[:15].view(5, 3) % 4),
        "_gather_along_dim": (x, 1, 16, col.view(1, 16) % 3),
        "_extremum_along_dim": (x, 1, 2, col[:15].view(5, 3) % 2, True),
        "_spmm_unsorted": (row.flip(0), col, value, x, 7),
        "gather": (x, 0, 16, col),
        "remove_diag": (rowptr, col, value, 5, -1),
        "fill_diag": (rowptr, col, value, 5, 1, 2.0),
        "set_diag": (rowptr, col, value, 5, 0, randn(5, device=device)),
        "get_diag": (rowptr, col % 3, value, 5, -2),
        "index_sort": (col, 5),
        "group_index": (col, 5),
        "sort_entries": (col, row, 5, 7),
        "csr2csc": (rowptr, col, 5),
        "ind2ptr": (row, 7),
        "ptr2ind": (rowptr, 16),
    }[name]


DIFFERENTIABLE = [
    *(f"spmm_{name}" for name in ["sum", "mean", "min", "max", "transposed"]),
    *(f"scatter_{name}" for name in GROUPED),
    *(f"{name}_diag" for name in ["remove", "fill", "set", "get"]),
    "sddmm",
    "gather",
    "_spmm_unsorted",
]
ON_A_CPU = ["_sum_along_dim", "_gather_along_dim", "_extremum_along_dim"]
ON_INDICES = ["index_sort", "group_index", "sort_entries", "csr2csc", "ind2ptr", "ptr2ind"]


def as_function(name, args):
    """The operator as a function of its floating arguments, with its floating result."""
    positions = [i for i, arg in enumerate(args) if getattr(arg, "requires_grad", False)]

    def function(*inputs):
        replaced = dict(zip(positions, inputs, strict=True))
        output = getattr(ops, name)(*(replaced.get(i, arg) for i, arg in enumerate(args)))
        outputs = output if isinstance(output, tuple) else [output]
        return next(tensor for tensor in outputs if tensor.is_floating_point())

    return function, [args[i].detach() for i in positions]


def test_every_public_operator_is_tested_here_or_is_attention():
    public = {name for name in native_operators() if not name.startswith("_")}
    assert public - {*DIFFERENTIABLE, *ON_INDICES} == {"attention"}


def test_wrappers_have_the_arguments_and_defaults_of_their_operators():
    """The dispatcher leaves out trailing defaults, which are then taken from the wrapper."""
    checked = set()
    for module in pkgutil.iter_modules(_ops.__path__, "fastsparse._ops."):
        for function in vars(importlib.import_module(module.name)).values():
            if inspect.isfunction(function) and "operator" in vars(function):
                schema, parameters = (
                    function.operator._schema,
                    inspect.signature(function).parameters,
                )
                assert [(name, each.default) for name, each in parameters.items()] == [
                    (
                        each.name,
                        each.default_value if each.has_default_value() else inspect.Parameter.empty,
                    )
                    for each in schema.arguments
                ]
                checked.add(schema.name.removeprefix("fastsparse::"))
    assert checked > set(DIFFERENTIABLE) & set(native_operators())


@pytest.mark.parametrize("name", DIFFERENTIABLE + ON_INDICES)
def test_opcheck(name, device):
    results = torch.library.opcheck(getattr(ops, name).default, arguments_for(name, device))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives(name, device):
    function, inputs = as_function(name, arguments_for(name, device))
    check_derivatives(function, *inputs)


@pytest.mark.parametrize("name", ON_A_CPU)
def test_operators_without_other_kernels(name):
    test_opcheck(name, "cpu")
    test_derivatives(name, "cpu")


@pytest.mark.parametrize("name", GROUPED)
def test_derivatives_over_pointers_that_leave_out_both_ends(name, device):
    ptr = torch.tensor([1, 4, 4, 5, 7], device=device)
    function, inputs = as_function(f"scatter_{name}", (randn(9, 2, device=device), 0, 4, None, ptr))
    check_derivatives(function, *inputs)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_func_transforms_agree_with_autograd(name):
    function, inputs = as_function(name, arguments_for(name, "cpu"))
    sizes = [tensor.numel() for tensor in inputs]

    def loss(flat):
        parts = (part.view_as(like) for part, like in zip(flat.split(sizes), inputs, strict=True))
        return function(*parts).sin().sum()

    flat = torch.cat([tensor.flatten() for tensor in inputs])
    direction = torch.randn_like(flat)
    curvature = torch.autograd.functional.hvp(loss, flat, direction)[1]

    def slope(point):
        return torch.func.jvp(loss, (point,), (direction,))[1]

    torch.testing.assert_close(torch.func.grad(slope)(flat), curvature)
    torch.testing.assert_close(
        torch.func.jvp(torch.func.grad(loss), (flat,), (direction,))[1], curvature
    )
    torch.testing.assert_close(
        torch.func.jvp(slope, (flat,), (direction,))[1], curvature @ direction
    )
    batch = torch.randn(3, flat.numel(), dtype=flat.dtype)
    one_by_one = torch.stack([torch.autograd.functional.jacobian(loss, point) for point in batch])
    torch.testing.assert_close(torch.vmap(torch.func.grad(loss))(batch), one_by_one)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("bound", [3, 1000, 2**31 - 1])
def test_index_sort_is_stable(bound, dtype, device):
    index = torch.randint(bound, (1000,), dtype=dtype, device=device)[::2]
    torch.testing.assert_close(ops.index_sort(index, bound), tuple(index.sort(stable=True)))


def test_sorting_entries_never_forms_a_product_of_sizes(device):
    size = 2**62
    row = torch.tensor([size - 1, 0, size - 1, 0], device=device)
    col = torch.tensor([size - 1, 5, 2, 5], device=device)
    assert ops.sort_entries(row, col, size, size)[2].tolist() == [1, 3, 2, 0]


def test_an_unsorted_index_has_no_pointers(device):
    with raises_fault(ValueError, r"index\[2\] is 0 after 1, but it must be sorted"):
        ind2ptr(torch.tensor([0, 1, 0], device=device), 2)


def test_a_failed_allocation_has_its_usual_type():
    with pytest.raises(torch.OutOfMemoryError, match="scatter_sum: out of memory on cpu"):
        fastsparse.scatter_sum(torch.ones(1), torch.tensor([0]), dim_size=2**50)


@pytest.mark.parametrize("size", [-1, 2**62])
def test_sizes_past_the_limit_are_refused(size):
    with pytest.raises(ValueError, match=r"\[0, 2\^58\]"):
        ind2ptr(torch.tensor([0]), size)
