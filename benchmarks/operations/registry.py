"""Every operation, by group and by name."""

from . import (
    cloud_batches,
    graph_tools,
    lines,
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
    "lines": lines.OPERATIONS,
    "tiny": tiny.OPERATIONS,
    "points": [*cloud_batches.OPERATIONS, *points.OPERATIONS],
    "graph_tools": graph_tools.OPERATIONS,
    "samplers": samplers.OPERATIONS,
}
OPERATIONS = {operation.name: operation for group in GROUPS.values() for operation in group}
