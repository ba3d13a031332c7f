"""What the arguments of a layer tell about the size of its messages, before it runs."""

import sys
from typing import Any

from torch import Tensor

from . import sizes
from .checks import INDEX_TYPES


def is_small(arguments: tuple[Any, ...]) -> bool:
    """Judged by an `edge_index` and the features, since such a call would feel a closer look."""
    tensors = [each for each in arguments if type(each) is Tensor]
    shapes = [(each.shape, each.dtype) for each in tensors]
    edges = [max(shape) for shape, dtype in shapes if dtype in INDEX_TYPES and shape[:-1] == (2,)]
    if not edges or not (features := [s for s, dtype in shapes if dtype.is_floating_point and s]):
        return False
    num_nodes = max(features[0]) if len(features[0]) > 2 else features[0][0]
    width = max(features[0].numel() // max(num_nodes, 1), sizes.USUAL_WIDTH)
    return not sizes.repays_sorting(max(edges), num_nodes, width, tensors[0].is_cuda)


def longest_index(values: Any, depth: int = 2) -> int:
    """The length of the longest index that is worth watching a layer for, or -1.

    It looks into sequences, dicts, such as that of a module's buffers, and PyG's Data.
    """
    longest = -1
    for value in values:
        if isinstance(value, Tensor):
            if value.dtype in INDEX_TYPES and _is_long(value, length := max((*value.shape, 0))):
                longest = max(longest, length)
        elif depth > 0 and (parts := _parts_of(value)):
            longest = max(longest, longest_index(parts, depth - 1))
    return longest


def _is_long(index: Tensor, length: int) -> bool:
    return length >= (
        sizes.LEAST_WATCHED_LENGTH_ON_A_GPU if index.is_cuda else sizes.LEAST_WATCHED_LENGTH
    )


def _parts_of(value: Any) -> Any:
    if type(value) is dict:
        return value.values()
    if isinstance(value, (tuple, list)):
        return value[:8]
    data_type: Any = getattr(sys.modules.get("torch_geometric.data.data"), "BaseData", ())
    if issubclass(type(value), data_type):
        return [each for store in value.stores for each in store.values()]
    return None
