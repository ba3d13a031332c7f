"""The names in files that earlier releases saved. Nothing else in the package may use them.

Exported and scripted programs name operators, private ones too. A scripted one also reads the
fields of the objects that it is given, and a pickle names the module of each class and function.
The old fields are added from here, so that the classes need not know of them.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from .. import module
from .._messages.edges import Edges
from .._ops import transposes
from .._ops.cache import new_token
from .._ops.registration.library import composite_operator
from .._plan.plan import Plan
from .._runtime.torch_private import schema_of
from .._runtime.torchscript import python_only
from .._scatter.sorted_index import SortedIndex
from .._sparse.build import from_csr
from .._sparse.convert import to_dense
from .._sparse.matrix import Matrix
from ..storage import SparseStorage

_RENAMED_OPERATORS = {
    "_entry_product": "_gspmm",
    "_message_winners": "_message_argmax",
    "_lines_sum": "_sum_along_dim",
    "_lines_gather": "_gather_along_dim",
    "_lines_extremum": "_extremum_along_dim",
    "_product_pattern": "_spgemm_symbolic",
    "_product_values": "_spgemm_numeric",
}
_MOVED_MODULES = {
    "_aggregate": "_api.aggregate",
    "_attention": "_api.attention",
    "_cluster.graphs": "_api.edge_lists",
    "_cluster.matrices": "_api.point_matrices",
    "_dropin.portable": "_replaces.decompositions",
    "_errors": "_runtime.errors",
    "_faults": "_runtime.faults",
    "_functions": "_api.functions",
    "_native.loader": "_runtime.loader",
    "_pyg.report": "_fuse.report",
    "_sorted_edges": "_api.sorted_edges",
    "_tuples": "_api.coo",
    **{f"_cluster.{name}": f"_points.{name}" for name in ("clouds", "neighbors", "periodic")},
    **{
        f"_dropin.{name}": f"_replaces.{name}"
        for name in (
            "cluster_operators",
            "functions",
            "pyg_functions",
            "pyg_operators",
            "pyg_samplers",
        )
    },
    **{f"_splines.{name}": f"_points.splines.{name}" for name in ("basis", "conv", "weighting")},
}


class _Unused:
    """Stands for a cache that a pickle holds and nothing reads."""


def _no_hook(*_: object) -> None:
    pass


class _OldField:
    """Unlike a property, TorchScript does not compile it with its class."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else self._read(instance)

    def __set__(self, instance: Any, value: Any) -> None:
        raise AttributeError("a program that an earlier release scripted cannot return this class")


def _copy(index: Tensor | None) -> Tensor | None:
    return None if index is None else index.clone()


def _pattern(holder: Matrix | Edges) -> SimpleNamespace:
    """On copies, since the program may return them to its caller."""
    plan, caches = holder.plan, ("rowcount", "colptr", "colcount", "csr2csc", "csc2csr")
    return SimpleNamespace(
        col=plan.col.clone(),
        sizes=plan.sizes,
        token=plan.token,
        known_row=_copy(plan.known_row) if plan.known_rowptr is None else None,
        known_rowptr=_copy(plan.known_rowptr),
        unedited_rowptr=None,
        shows_rowptr=plan.shows_rowptr,
        **{f"known_{name}": None for name in caches},
    )


def _renaming(old: str, new: str) -> Callable[[Any, dict[str, Any]], None]:
    @python_only
    def set_state(instance: Any, state: dict[str, Any]) -> None:
        vars(instance).update({new if key == old else key: field for key, field in state.items()})

    return set_state


_OLD_NAMES: dict[Any, dict[str, Any]] = {
    # Of ff84d48.
    SparseStorage: {
        "_rows": _OldField(lambda storage: _copy(storage._plan.known_row)),
        "_pointers": _OldField(lambda storage: _copy(storage._plan.known_rowptr)),
        "_rows_were_given": _OldField(lambda storage: storage._plan.known_row is not None),
        "_cache": _OldField(lambda storage: storage._plan.token),
    },
    # Of f9394ec.
    Matrix: {"pattern": _OldField(_pattern)},
    Edges: {"pattern": _OldField(_pattern), "__setstate__": _renaming("pattern", "plan")},
    SortedIndex: {
        "index": _OldField(lambda groups: groups._index.clone()),
        "__setstate__": _renaming("index", "_index"),
    },
    module: {"_forget_derived": _no_hook},
    transposes: {"TransposeCache": _Unused},
}


def _to_cells(rowptr: Tensor, col: Tensor, value: Tensor, num_cols: int) -> Tensor:
    return to_dense(from_csr(rowptr, col, value, (rowptr.numel() - 1, num_cols)), None)


def _moved(new_module: str, name: str) -> Any:
    if name.startswith("__"):  # tools probe every loaded module for these
        raise AttributeError(name)
    return getattr(importlib.import_module(f"fastsparse.{new_module}"), name)


def _add_module(name: str, **contents: Any) -> None:
    sys.modules[f"fastsparse.{name}"] = old = ModuleType(f"fastsparse.{name}")
    vars(old).update(contents)


def register() -> None:
    composite_operator(
        "_new_cache(Tensor rows, Tensor col) -> Tensor", lambda rows, col: new_token(col)
    )
    composite_operator(
        "_to_cells(Tensor rowptr, Tensor col, Tensor value, SymInt num_cols) -> Tensor", _to_cells
    )
    composite_operator(
        "_spmm_extremum_backward(Tensor rowptr, Tensor col, Tensor? value, Tensor arg, Tensor grad,"
        " SymInt num_cols, Tensor? cache) -> Tensor",
        lambda rowptr, *args: torch.ops.fastsparse._argmax_gradient_of_x(*args[:-1]),
    )
    for old, new in _RENAMED_OPERATORS.items():
        operator = getattr(torch.ops.fastsparse, new)
        composite_operator(
            str(schema_of(operator)).replace(f"fastsparse::{new}", old), operator.default
        )
    for old, new in _MOVED_MODULES.items():
        _add_module(old, __getattr__=functools.partial(_moved, new))
    _add_module("_pattern", Pattern=Plan)
    _add_module("_ops.prepared", Reuse=_Unused)
    for owner, names in _OLD_NAMES.items():
        for name, stand_in in names.items():
            setattr(owner, name, stand_in)
