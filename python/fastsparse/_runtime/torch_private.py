"""Every private torch name that the package uses.

Each is looked up once. Where a release of torch lacks one, a slower or more cautious answer takes
its place, or else the one feature that needs it says so.
"""

import contextlib
import importlib
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.overrides import has_torch_function_unary

from .threads import fork_safe_lock

# Each name, with what it serves.
NAMES = {
    "DispatchKey.FuncTorchDynamicLayerFrontMode": "torch.func",
    "_C._AutoDispatchBelowAutograd": "quick calls",
    "_C._are_functorch_transforms_active": "the fused gradient of attention",
    "_C._dispatch_tls_local_include_set": "quick calls, and keeping derived indices",
    "_C._autograd._get_current_graph_task_keep_graph": "freeing a transpose after its last use",
    "_C._will_engine_execute_node": "fusing layers",
    "_C._current_graph_task_id": "fusing layers",
    "_C._functorch.get_interpreter_stack": "saving no more than gradients need in torch.func",
    "_C.DisableTorchFunctionSubclass": "matrices as arguments of torch's functions while compiling",
    "_guards.CompileContext.try_get": "advice on operators, and Inductor with fusion on 2.10",
    "_C._has_storage": "quick calls",
    "autograd.forward_ad._current_level": "quick calls",
    "Tensor._version": "noticing edits of indices on a GPU without clear_cache_()",
    "_lazy_clone": "handing out indices without a copy",
    "_C._data_address": "not comparing indices that a caller has only read",
    "_C._storage_Use_Count": "no longer comparing indices that a caller has let go of",
    "autograd.forward_ad._set_fwd_grad_enabled": "forward-mode derivatives",
    "nn.modules.module._has_any_global_hook": "fusing PyG's layers",
    "_C._VariableFunctions": "fusing layers",
    "_C._swap_tensor_impl": "fusing eager layers",
    "_C._set_throw_on_mutable_data_ptr": "fusing eager layers",
    "_C.DisableTorchFunction": "fusing eager layers",
    "_C._autograd._top_saved_tensors_default_hooks": "fusing layers",
    "overrides._get_current_function_mode": "fusing eager layers",
    "overrides._get_current_function_mode_stack": "quick calls within a fused layer",
    "overrides._pop_mode_temporarily": "fusing eager layers",
    "utils._python_dispatch._disable_current_modes": "fusing layers",
    "jit._overload": "TorchScript",
    "_jit_internal._drop": "TorchScript",
    "_jit_internal.boolean_dispatched": "keeping the loops that PyG adds to a graph",
    "utils._pytree": "matrices as arguments of torch.export and torch.func",
    "_C._SetExcludeDispatchKeyGuard": "XLA and lazy devices",
    "_to_functional_tensor": "XLA and lazy devices",
    "_from_functional_tensor": "XLA and lazy devices",
    "_sync": "XLA and lazy devices",
}

# Not in NAMES, as looking it up would import it.
_INDUCTOR = f"{torch.__name__}._inductor"
INDUCTOR_ENTRY = f"{_INDUCTOR}.compile_fx"  # which is imported for the first compilation


def _look_up(name: str) -> Any:
    with contextlib.suppress(AttributeError):
        return operator.attrgetter(name)(torch)
    return None


_FOUND = {name: _look_up(name) for name in NAMES}


def _required(name: str) -> Any:
    if _FOUND[name] is None:
        raise RuntimeError(
            f"fastsparse needs torch.{name} for {NAMES[name]}, but PyTorch {torch.__version__} "
            "lacks it; upgrade fastsparse"
        )
    return _FOUND[name]


in_func_transform = _FOUND["_C._are_functorch_transforms_active"] or (lambda: True)
# False for the wrappers that outlive a torch.func transform, whose `requires_grad` may be untrue.
is_unwrapped = _FOUND["_C._has_storage"] or (lambda _: False)
keeps_graph = _FOUND["_C._autograd._get_current_graph_task_keep_graph"] or (lambda: True)
has_hooks_for_every_module = _FOUND["nn.modules.module._has_any_global_hook"] or (lambda: True)
# Not None while Dynamo looks at a function. PyTorch 2.10 has no public way to tell.
compile_context = _FOUND["_guards.CompileContext.try_get"] or (lambda: None)
script_overload = _FOUND["jit._overload"]
script_drop = _FOUND["_jit_internal._drop"]
# Those of torch's functions that are written in C++. PyG replaces some in `torch` by wrappers.
builtins = _FOUND["_C._VariableFunctions"]
pytree = _FOUND["utils._pytree"]
CAN_FUSE = all(_FOUND[name] is not None for name, use in NAMES.items() if use.startswith("fusing"))
# The key at which torch.func transforms first see an operator.
func_key = _FOUND["DispatchKey.FuncTorchDynamicLayerFrontMode"]

_below_autograd = _FOUND["_C._AutoDispatchBelowAutograd"]
_included_keys = _FOUND["_C._dispatch_tls_local_include_set"]
_has_forward_level = _FOUND["autograd.forward_ad._current_level"] is not None
_has_version = _FOUND["Tensor._version"] is not None
_MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_ORDINARY_KEYS = (
    torch.DispatchKeySet(torch.DispatchKey.BackendSelect)
    .add(torch.DispatchKey.ADInplaceOrView)
    .raw_repr()
)
# The first lazy clone changes how its source holds its memory.
_CLONING = fork_safe_lock()


def is_dispatch_ordinary() -> bool:
    """Tracers, transforms, dispatch modes and batched gradients each switch a dispatch key on."""
    return (
        _included_keys is not None
        and _included_keys().raw_repr() | _ORDINARY_KEYS == _ORDINARY_KEYS
    )


def in_forward_ad() -> bool:
    return not _has_forward_level or forward_ad._current_level >= 0


def is_unobserved(x: Any) -> bool:
    """Whether no mode, transform or forward-mode level would see a call on `x`, outside Dynamo.

    It spells out the two tests above, since a small product feels each Python frame.
    """
    return (
        _included_keys is not None
        and _included_keys().raw_repr() | _ORDINARY_KEYS == _ORDINARY_KEYS
        and _has_forward_level
        and forward_ad._current_level < 0
        and (not has_torch_function_unary(x) or _is_only_watched(x))
    )


def _is_only_watched(x: Any) -> bool:
    """Whether the one mode that is on has said that it need not see our operators."""
    stack = _FOUND["overrides._get_current_function_mode_stack"]
    modes = stack() if stack is not None and type(x) is Tensor else []
    return len(modes) == 1 and getattr(modes[0], "ignores_fastsparse", False)


def in_func_jvp() -> bool:
    """Also in a compiled graph, which enters forward mode unseen by `in_forward_ad`."""
    stack = _FOUND["_C._functorch.get_interpreter_stack"]
    return stack is None or any(each.key().name == "Jvp" for each in stack() or ())


def will_be_differentiated(node: Any) -> bool:
    """Whether the backward pass that is running needs the gradient that goes to this node."""
    asks = _required("_C._will_engine_execute_node")
    with contextlib.suppress(RuntimeError):  # for a leaf that `autograd.grad` asks for
        return asks(node)
    return True


def backward_pass_id() -> int:
    """Each call of `backward` or `autograd.grad` has its own. It is -1 outside them."""
    return _required("_C._current_graph_task_id")()


def version_of(tensor: Tensor) -> int:
    """Grows with each in-place edit that autograd can see."""
    return tensor._version if _has_version and not tensor.is_inference() else 0


def copy_on_write(tensor: Tensor) -> Tensor:
    """A clone that shares the memory of a CPU tensor until either is written or exposed."""
    if _FOUND["_lazy_clone"] is not None:
        # torch refuses memory that it has not allocated, such as a shared or mapped file.
        with _CLONING, contextlib.suppress(RuntimeError):
            return _FOUND["_lazy_clone"](tensor)
    return tensor.clone()


def is_same_memory(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors are the same elements. `data_ptr` would end a copy-on-write."""
    address = _FOUND["_C._data_address"]
    return (
        address is not None
        and address(a) == address(b)
        and (a.storage_offset(), a.shape, a.stride()) == (b.storage_offset(), b.shape, b.stride())
        and a.dtype == b.dtype
    )


def shares_memory(tensor: Tensor) -> bool:
    """Whether another tensor or an array may stand on its storage."""
    use_count = _FOUND["_C._storage_Use_Count"]
    if use_count is None or not is_unwrapped(tensor):
        return True
    storage = tensor.untyped_storage()  # which counts too
    return use_count(storage._cdata) > 2


def has_other_holder(table: Mapping[str, Tensor], name: str) -> bool:
    """Whether the tensor under that name can be reached other than through the table."""
    return sys.getrefcount(table[name]) > 2 or shares_memory(table[name])


def has_hooks(module: torch.nn.Module) -> bool:
    """Whether a call does more than run `forward`. If torch keeps that elsewhere, it may."""
    fields = vars(module)
    is_compiled = fields.get("_compiled_call_impl") is not None
    return is_compiled or any(fields.get(name, True) for name in _MODULE_HOOKS)


def script_in_place_of(original: Callable[..., Any], stand_in: Callable[..., Any]) -> bool:
    """Has TorchScript compile `original` and its overloads for calls of `stand_in`, if it can."""
    table = _FOUND["_jit_internal.boolean_dispatched"]
    if table is not None:  # it chooses between two functions by an argument, which no call has
        choice = {"index": 64, "arg_name": "", "default": True}
        table[stand_in] = {"if_true": original, "if_false": original, **choice}
    return table is not None


def bare(overload: Any) -> Callable[..., Any]:
    """The C++ function behind an operator, without the Python frame around it."""
    return getattr(overload, "_op", overload)


def schema_of(operator: Any) -> Any:
    return operator.default._schema


def call_below_autograd(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    if _below_autograd is not None:
        with _below_autograd():
            return function(*args)
    # Inference mode skips autograd too, but only a copy of its results can be used in training.
    with torch.inference_mode():
        output = function(*args)
    if output is None:
        return None
    return output.clone() if isinstance(output, Tensor) else tuple(map(torch.clone, output))


def call_without_torch_function(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    with _required("_C.DisableTorchFunctionSubclass")():
        return function(*args, **kwargs)


def break_graph(reason: str) -> None:
    """Not in NAMES, as looking it up would import Dynamo. Only Dynamo calls this."""
    getattr(torch, "_dynamo").graph_break(msg=reason)  # noqa: B009


def forward_ad_enabled() -> contextlib.AbstractContextManager[None]:
    """torch runs tangent formulas with it off, which would make jacfwd(jacfwd(f)) wrong."""
    return _required("autograd.forward_ad._set_fwd_grad_enabled")(True)


def call_without_views(function: Callable[..., Any], *args: Any) -> Any:
    """XLA and lazy tensors have no views, and torch's emulation of them is off inside a kernel."""
    wrap, excluded = _required("_to_functional_tensor"), _required("_C._SetExcludeDispatchKeyGuard")

    def unwrap(tensor: Tensor) -> Tensor:
        _required("_sync")(tensor)
        return _required("_from_functional_tensor")(tensor)

    # Composite operators fall apart into views at the autograd key, so that is let in as well.
    with (
        excluded(torch.DispatchKey.Functionalize, False),
        excluded(torch.DispatchKey.AutogradFunctionality, False),
        torch.no_grad(),
    ):
        output = function(*(wrap(arg) if isinstance(arg, Tensor) else arg for arg in args))
        return unwrap(output) if isinstance(output, Tensor) else tuple(map(unwrap, output))


def saved_tensor_hooks() -> Any:
    """The innermost pair, or None."""
    return _required("_C._autograd._top_saved_tensors_default_hooks")(True)


def without_data(kind: type, shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Any:
    """A tensor of a subclass. C++ that asks for its address raises."""
    tensor: Tensor = Tensor._make_wrapper_subclass(kind, shape, dtype=dtype, device=device)
    _required("_C._set_throw_on_mutable_data_ptr")(tensor)
    return tensor


def swap_tensors(a: Tensor, b: Tensor) -> None:
    """Unlike torch's, it allows views and weak references. Each object keeps its attributes."""
    _required("_C._swap_tensor_impl")(a, b)
    a.__class__, b.__class__ = type(b), type(a)


def without_torch_function() -> contextlib.AbstractContextManager[None]:
    return _required("_C.DisableTorchFunction")()


def without_innermost_mode(kind: type) -> contextlib.AbstractContextManager[Any]:
    """If that is of this kind."""
    if isinstance(_required("overrides._get_current_function_mode")(), kind):
        return _required("overrides._pop_mode_temporarily")()
    return contextlib.nullcontext()


def without_dispatch_modes() -> contextlib.AbstractContextManager[Any]:
    if is_dispatch_ordinary():
        return contextlib.nullcontext()
    return _required("utils._python_dispatch._disable_current_modes")()


def example_of(size: Any) -> Any:
    """The value with which a symbolic size is being compiled, or None if data decide it."""
    return size.node.hint if isinstance(size, torch.SymInt) else size


def may_be_specialized(size: Any) -> bool:
    """Not if data decide it, or the program has called `mark_dynamic` on it."""
    if not isinstance(size, torch.SymInt) or size.node.hint is None:
        return not isinstance(size, torch.SymInt)
    node: Any = size.node
    for tracked in node.shape_env.tracked_fakes or ():
        constraints = getattr(tracked.symbolic_context, "constraint_sizes", None) or ()
        for own, constraint in zip(getattr(tracked.fake, "shape", ()), constraints, strict=False):
            if (
                constraint is not None
                and not constraint.warn_only
                and isinstance(own, torch.SymInt)
            ):
                if own.node.expr in node.expr.free_symbols:
                    return False
    return True


def inductor_config() -> Any:
    return importlib.import_module(f"{_INDUCTOR}.config")


def custom_pass_type() -> Any:
    return importlib.import_module(f"{_INDUCTOR}.custom_graph_pass").CustomGraphPass


def before_each_compilation(callback: Callable[..., None]) -> None:
    """Has to be repeated, since `torch.compiler.reset` forgets it."""
    handler = getattr(torch, "_dynamo").callback_handler  # noqa: B009
    if callback not in handler.start_callbacks:
        handler.register_start_callback(callback)
