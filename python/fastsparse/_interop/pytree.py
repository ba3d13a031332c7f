"""Makes SparseTensor a pytree node, so that torch.export and torch.func take it as an argument."""

from collections.abc import Iterable
from typing import Any

from .._plan.plan import Plan
from .._plan.shared import SharedPlan
from .._runtime.torch_private import pytree
from ..storage import SparseStorage
from ..tensor import SparseTensor

# Exported programs store this name and depend on the order of the leaves.
_SAVED_NAME = "fastsparse.SparseTensor"
_LEAVES = ("rowptr", "col", "value", "cache", "num_rows", "num_cols")


def _flatten(tensor: SparseTensor) -> tuple[list[Any], None]:
    shared = tensor.storage._shared
    indices, plan = shared.defining_indices(), shared.plan
    return [*indices, tensor.storage._value, plan.token, *plan.sizes], None


def _flatten_with_keys(tensor: SparseTensor) -> tuple[list[tuple[Any, Any]], None]:
    return list(zip(map(pytree.GetAttrKey, _LEAVES), _flatten(tensor)[0], strict=True)), None


def _unflatten(leaves: Iterable[Any], context: None) -> SparseTensor:
    """Checks nothing, since transforms also pass placeholders."""
    rowptr, col, value, token, num_rows, num_cols = leaves
    plan = Plan(None, rowptr, col, (num_rows, num_cols), token)
    return SparseTensor.from_storage(
        SparseStorage._over(SharedPlan.borrowing(plan, {"rowptr": rowptr, "col": col}), value)
    )


def register() -> None:
    if pytree is not None:
        pytree.register_pytree_node(
            SparseTensor,
            _flatten,
            _unflatten,
            serialized_type_name=_SAVED_NAME,
            flatten_with_keys_fn=_flatten_with_keys,
        )
