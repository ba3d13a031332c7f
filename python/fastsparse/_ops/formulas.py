"""Finds what derivative formulas ask for, so that a call saves only that and looks nothing up.

A formula is a function whose first parameter is the incoming gradient or tangent. Its other
parameters ask for things by name:

- an argument of the operator's schema, or one of its outputs;
- `<argument>_shape`, which does not keep that tensor alive;
- any name annotated with a NamedTuple, whose fields ask in the same way.

A name that the operator does not have gives None.
"""

import functools
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from torch import Tensor

Formula = Callable[..., Any]
Items = tuple[Any, ...]


@functools.cache
def _parameters(formula: Formula) -> list[tuple[str, Any]]:
    """Each parameter after the first, with its NamedTuple class if it has one."""
    hints = list(typing.get_type_hints(formula).items())[1:-1]
    return [(name, hint if hasattr(hint, "_fields") else None) for name, hint in hints]


def _asked_by(formula: Formula) -> list[str]:
    return [
        field
        for name, bundle in _parameters(formula)
        for field in (bundle._fields if bundle else [name])
    ]


def _picker(positions: Sequence[int]) -> Callable[[Items], Items]:
    """`itemgetter` gives a tuple only for two positions or more."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return lambda items: (items[positions[0]],) if positions else ()


class Saving:
    """How to keep what some formulas need from a call, and how to give it to them later.

    `is_tensor` names the operator's arguments and then its outputs, in order.
    """

    def __init__(
        self, is_tensor: Mapping[str, bool], formulas: Iterable[Formula], also: Iterable[str] = ()
    ) -> None:
        asked = {name for formula in formulas for name in _asked_by(formula)}.union(also)
        tensors = [name for name in is_tensor if name in asked and is_tensor[name]]
        constants = [name for name in is_tensor if name in asked and not is_tensor[name]]
        shaped = [name for name in is_tensor if f"{name}_shape" in asked]
        position = list(is_tensor).index
        self.tensors = _picker([position(name) for name in tensors])
        self._constants = _picker([position(name) for name in constants])
        self._shaped = [position(name) for name in shaped]
        self._kept = [*tensors, *constants, *(f"{name}_shape" for name in shaped)]

    def others(self, call: Items) -> Items:
        """What is kept besides the tensors. The two together are what the methods below read."""
        kept = self._constants(call)
        for position in self._shaped:
            tensor = call[position]
            kept += (None if tensor is None else tensor.shape,)
        return (*kept, None)

    def reader(self, names: Iterable[str]) -> Callable[[Items], Items]:
        return _picker([self._kept.index(name) if name in self._kept else -1 for name in names])

    def bound(self, formula: Formula) -> Callable[[Tensor, Items], Any]:
        """The formula as a function of the incoming tensor and of what was kept."""
        parameters = _parameters(formula)
        read = self.reader(name for name, _ in parameters)
        bundles = [
            (position, bundle._make, self.reader(bundle._fields))
            for position, (_, bundle) in enumerate(parameters)
            if bundle
        ]

        def evaluate(incoming: Tensor, kept: Items) -> Any:
            arguments = list(read(kept))
            for position, make, read_fields in bundles:
                arguments[position] = make(read_fields(kept))
            return formula(incoming, *arguments)

        return evaluate
