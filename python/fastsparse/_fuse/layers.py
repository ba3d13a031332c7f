"""Gives the classes of modules that pass messages a `__call__` under which they are fused.

Nothing else of a class or an instance changes, so pickles, TorchScript and torch.fx see what they
always saw. This module imports little, as `python -m fastsparse run` loads it in every process.
"""

import builtins
import dis
import re
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from torch.nn import Module, TransformerEncoder

_SCATTER = re.compile(r"^(index_(add|put|reduce)_?|propagate)$|scatter|segment_(coo|csr|sum|mean)")
_OWN_PACKAGES = "torch.", "fastsparse.", "pytorch_lightning.", "lightning."
_FOUND: WeakKeyDictionary[type, bool] = WeakKeyDictionary()


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        yield from _codes(each) if isinstance(each, CodeType) else ()


def _scatters(function: Any, if_unknown: bool, seen: set[Any]) -> bool:
    """Whether it names a scatter, or a function that does. One that is not defined yet may."""
    if type(function) in (staticmethod, classmethod):
        function = function.__func__
    if type(function) is FunctionType:  # other objects may answer any name, or raise
        function = vars(function).get("__wrapped__", function)
    if type(function) is not FunctionType or function in seen:
        return False
    seen.add(function)
    if (function.__module__ or "").startswith(_OWN_PACKAGES):
        return False
    known = function.__globals__
    for code in _codes(function.__code__):
        for name in code.co_names:
            if _SCATTER.search(name) or _scatters(known.get(name), if_unknown, seen):
                return True
        for each in dis.get_instructions(code) if if_unknown else ():
            if each.opname == "LOAD_GLOBAL" and each.argval.islower():
                if each.argval not in known and not hasattr(builtins, each.argval):
                    return True
    return False


def _names_a_scatter(layer_type: type, if_unknown: bool) -> bool:
    seen: set[Any] = set()
    bases = (base for base in layer_type.__mro__ if not base.__module__.startswith(_OWN_PACKAGES))
    return any(_scatters(each, if_unknown, seen) for base in bases for each in vars(base).values())


def passes_messages(layer_type: type) -> bool:
    if (found := _FOUND.get(layer_type)) is None:
        found = _FOUND[layer_type] = _names_a_scatter(layer_type, False)
    return found


def _is_ours(function: Any) -> bool:
    return getattr(function, "__module__", None) == f"{__package__}.layer_call"


def _wrap(layer_type: Any) -> None:
    calls = (vars(base)["__call__"] for base in layer_type.__mro__ if "__call__" in vars(base))
    own = next(call for call in calls if not _is_ours(call))
    if own is Module.__call__:
        from .layer_call import new_call

        layer_type.__call__ = new_call(layer_type)
        if not _is_ours(TransformerEncoder.__call__):
            _wrap(TransformerEncoder)
    elif _is_ours(layer_type.__call__):  # which would hide that of a mixin
        layer_type.__call__ = own


def _init_subclass(layer_type: Any, /, **options: Any) -> None:
    super(Module, layer_type).__init_subclass__(**options)
    if _names_a_scatter(layer_type, True):
        _wrap(layer_type)


def _subclasses(base: Any) -> Iterator[type]:
    for each in base.__subclasses__():
        yield each
        yield from _subclasses(each)


def install(enabled: bool = True) -> None:
    """For the classes that exist, and those to come."""
    if enabled:
        Module.__init_subclass__ = classmethod(_init_subclass)  # type: ignore[assignment, method-assign]
    elif "__init_subclass__" in vars(Module):
        del Module.__init_subclass__
    for layer_type in set(_subclasses(Module)):
        is_wrapped = _is_ours(vars(layer_type).get("__call__"))
        if enabled and not is_wrapped and passes_messages(layer_type):
            _wrap(layer_type)
        elif is_wrapped and not enabled:
            del layer_type.__call__
