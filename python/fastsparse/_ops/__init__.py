"""The operators of `torch.ops.fastsparse`, as typed and scriptable functions.

Each module holds an operator's wrapper, its fake kernel and its derivatives, and registers them
when it is imported. Operators that differentiate into each other share a module. Their contracts
stand in docs/operators.md.
"""

from .._runtime.loader import load

load()
