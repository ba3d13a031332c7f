"""The gradient of a program is a program, so derivatives of every order follow.

A sum by an index and a read by it are each other's gradient, as are a store and a read by edge.
No value is kept from the forward pass: the gradient computes again those that it needs.
"""

import functools
import math
from collections.abc import Callable

from .expressions import (
    Node,
    add_up,
    constant,
    elementwise,
    equal,
    expand,
    in_order,
    join,
    leaky,
    less,
    load,
    number_of,
    outer,
    part,
    power,
    product,
    sign,
    silu,
    softplus_slope,
    where,
)
from .program import MOST_CACHED, Program, Result, write_out
from .slices import narrowed


def _padded(g: Node, run: int, length: int, start: int) -> Node:
    num_runs, rest = g.width // length, run - start - length
    padded = join(constant(0, num_runs * start), g, num_runs) if start > 0 else g
    return join(padded, constant(0, num_runs * rest), num_runs) if rest > 0 else padded


def _of_concat(g: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
    first, second = y.parameters
    return part(g, first + second, first, 0), part(g, first + second, second, first)


def _of_product(g: Node, y: Node, a: Node, matrix: Node) -> tuple[Node, Node]:
    q, r, is_transposed, dtype = y.parameters
    of_matrix = outer(g, a, r, dtype) if is_transposed else outer(a, g, q, dtype)
    return product(g, matrix, r, not is_transposed, dtype), of_matrix


def _of_outer(g: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
    p, q, dtype = y.parameters
    return product(b, g, q, True, dtype), product(a, g, p, False, dtype)


def _of_pow(g: Node, y: Node, a: Node, b: Node) -> tuple[Node | None, Node | None]:
    if (exponent := number_of(b)) is not None:
        return g * (power(a, exponent - 1) * exponent) if exponent != 0 else None, None
    is_flat = equal(a, 0) * elementwise("less_equal", 0, b)
    of_base = where(equal(b, 0), 0, g * (b * elementwise("pow", a, b - 1)))
    return of_base, g * where(is_flat, 0, y * elementwise("log", a))


def _of_silu(g: Node, y: Node, a: Node) -> tuple[Node]:
    if y.parameters[0] == 0:
        return (g * silu(a, 1),)
    s = elementwise("sigmoid", a)
    return (g * (s + y * (1 - s - s)),)


def _of_extremum(g: Node, a: Node, b: Node, loses: Callable[..., Node]) -> tuple[Node, Node]:
    """A tie gives half to each."""
    g = where(equal(a, b), g * 0.5, g)
    return where(loses(a, b), 0, g), where(loses(b, a), 0, g)


# From the gradient g of a value y and from its inputs, the gradients of those. None stands for 0.
_RULES: dict[str, Callable[..., tuple[Node | None, ...]]] = {
    "expand": lambda g, y, a: (add_up(g, *y.parameters),),
    "sum": lambda g, y, a: (expand(g, *y.parameters),),
    "slice": lambda g, y, a: (_padded(g, *y.parameters),),
    "concat": _of_concat,
    "product": _of_product,
    "outer": _of_outer,
    "intermediate": lambda g, y, a: (g,),
    "neg": lambda g, y, a: (-g,),
    "abs": lambda g, y, a: (g * sign(a),),
    "sqrt": lambda g, y, a: (g / (y + y),),
    "exp": lambda g, y, a: (g * y,),
    "expm1": lambda g, y, a: (g * (y + 1),),
    "log": lambda g, y, a: (g / a,),
    "log1p": lambda g, y, a: (g / (a + 1),),
    "sin": lambda g, y, a: (g * elementwise("cos", a),),
    "cos": lambda g, y, a: (g * -elementwise("sin", a),),
    "tanh": lambda g, y, a: (g * (1 - y * y),),
    "sigmoid": lambda g, y, a: (g * ((1 - y) * y),),
    "silu": _of_silu,
    "softplus": lambda g, y, a: (g * softplus_slope(a, float.fromhex(y.parameters[0])),),
    "erf": lambda g, y, a: (g * (elementwise("exp", -(a * a)) * (2 / math.sqrt(math.pi))),),
    "add": lambda g, y, a, b: (g, g),
    "sub": lambda g, y, a, b: (g, -g),
    "mul": lambda g, y, a, b: (g * b, g * a),
    "div": lambda g, y, a, b: (g / b, -(g / b * y)),
    "pow": _of_pow,
    "minimum": lambda g, y, a, b: _of_extremum(g, a, b, lambda own, other: less(other, own)),
    "maximum": lambda g, y, a, b: _of_extremum(g, a, b, less),
    "where": lambda g, y, c, a, b: (None, where(c, g, 0), where(c, 0, g)),
    "leaky": lambda g, y, c, a: (None, leaky(c, g, float.fromhex(y.parameters[0]))),
}


def _gradients(
    program: Program, wanted: tuple[int, ...], given: tuple[int, ...]
) -> dict[int, Node]:
    nodes, gradients = program.nodes(), dict[Node, Node]()

    def add(node: Node, term: Node) -> None:
        gradients[node] = gradients[node] + term if node in gradients else term

    for number, result in enumerate((program.results[at] for at in given), len(program.operands)):
        add(nodes[result.value], load(number, nodes[result.value].width))
    found: dict[int, Node] = {}
    for node in filter(gradients.__contains__, reversed(nodes)):
        if node.op in ("load", "intermediate") and node.parameters[0] in wanted:
            own, (operand, *slices) = gradients[node], node.parameters
            while slices:
                own, slices = _padded(own, *slices[-3:]), slices[:-3]
            found[operand] = found[operand] + own if operand in found else own
        elif node.op in _RULES:
            terms = _RULES[node.op](gradients[node], node, *node.inputs)
            for each, term in zip(node.inputs, terms, strict=True):
                if term is not None:
                    add(each, term)
    return found


@functools.lru_cache(MOST_CACHED)
def gradient(
    program: Program, wanted: tuple[int, ...], given: tuple[int, ...]
) -> tuple[Program, tuple[int, ...]]:
    """The program for the gradients of the `wanted` operands, and the operand of each result.

    The gradients of the results `given`, which must be sums, come after the old operands. An
    "intermediate" whose operand is wanted takes its value's gradient, and passes none on.
    """
    found = _gradients(narrowed(program), wanted, given)

    instructions, values = write_out(found.values())
    operands = program.operands + tuple(program.results[at].by for at in given)
    results = tuple(Result(value, operands[at]) for value, at in zip(values, found, strict=True))
    return narrowed(Program(instructions, operands, results, program.float64)), tuple(found)


@functools.lru_cache(MOST_CACHED)
def read_by_gradient(program: Program, wanted: tuple[int, ...]) -> frozenset[int]:
    """The operands that have to be saved for the backward pass."""
    found = _gradients(program, wanted, tuple(range(len(program.results))))
    return frozenset(each.parameters[0] for each in in_order(found.values()) if each.op == "load")


@functools.lru_cache(MOST_CACHED)
def differentiated(program: Program) -> frozenset[int]:
    """The operands that a gradient can reach."""
    reached, operands = {result.value for result in program.results}, set()
    for number, (op, inputs, _, parameters) in reversed(list(enumerate(program.instructions))):
        if number in reached and op in ("load", "intermediate"):
            operands.add(parameters[0])
        if number in reached and op in _RULES:
            reached.update(inputs[1:] if op in ("where", "leaky") else inputs)
    return frozenset(operands)
