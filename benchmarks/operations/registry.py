"""Every operation, by group and by name."""

from . import (
    along_dim,
    cloud_batches,
    graph_tools,
    messages,
    points,
    products,
    samplers,
    scatters,
    structure,
    tiny,
)

GROUPS = {
    "products": products.OPERATIONS,
    "scatters": scatters.OPERATIONS,
    "messages": messages.OPERATIONS,
    "structure": structure.OPERATIONS,
    "along_dim": along_dim.OPERATIONS,
    "tiny": tiny.OPERATIONS,
    "points": [*cloud_batches.OPERATIONS, *points.OPERATIONS],
    "graph_tools": graph_tools.OPERATIONS,
    "samplers": samplers.OPERATIONS,
}
OPERATIONS = {operation.name: operation for group in GROUPS.values() for operation in group}
