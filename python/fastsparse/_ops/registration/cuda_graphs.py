"""Which operators wait for a GPU, and so have to stay out of Inductor's CUDA graphs."""

import torch

# The most waits of a call. tests/gpu holds the operators to these, and every other one to none.
# These wait only for the size of a result, and Inductor captures no node whose size is unknown.
WAITS_FOR_SIZES = {
    "_neighbors": 2,
    "_periodic_neighbors": 3,
    "remove_diag": 1,
    "set_diag": 1,
    "fill_diag": 1,
}
OTHER_WAITS = {
    "_inspect_pattern": 1,
    "_matching": 1,  # for four rounds
    "_nearest": 2,  # with a batch
}


def tag_operators_that_wait() -> None:
    """The stable ABI defines an operator with tags only from torch 2.12 on.

    Inductor reads them from this list, which lasts as long as the operator.
    """
    for name in OTHER_WAITS:
        getattr(torch.ops.fastsparse, name).default.tags.append(torch.Tag.cudagraph_unsafe)
