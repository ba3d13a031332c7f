"""Runs the calls of one group with whichever packages are installed.

`python outcomes.py GROUP FILE` saves what each call returns or raises.
"""

import importlib
import operator
import os
import pickle
import signal
import sys
import warnings
from pathlib import Path

import inputs
import point_calls
import pyg_lib_calls
import scatter_calls
import torch

GROUPS = {
    "scatters": ("torch_scatter", scatter_calls.scatter_calls),
    "segments": ("torch_scatter", scatter_calls.segment_calls),
    "coo": ("torch_sparse", scatter_calls.coo_calls),
    "points": ("torch_cluster", point_calls.point_calls),
    "graphs": ("torch_cluster", point_calls.graph_calls),
    "splines": ("torch_spline_conv", point_calls.spline_calls),
    "pyg_ops": ("pyg_lib", pyg_lib_calls.ops_calls),
    "pyg_samplers": ("pyg_lib", pyg_lib_calls.sampler_calls),
}


def calls(group):
    package, generate = GROUPS[group]
    module = importlib.import_module(package)
    inputs.RANDOM.seed(0)
    for name, args, kwargs in generate():
        yield in_order(name, operator.attrgetter(name)(module)), name, args, kwargs


def in_order(name, function):
    """Sorts the results whose order the originals leave open."""
    if name == "neighbor_sampler":
        return lambda *args, **kwargs: function(*args, **kwargs).sort()[0]
    if name.startswith("radius"):
        return lambda *args, **kwargs: sorted_pairs(function(*args, **kwargs))
    return function


def sorted_pairs(pairs):
    return pairs[:, (pairs[0] * 1000 + pairs[1]).argsort()]


def plain(value):
    """A form that another torch can unpickle: the dtype, and the numbers."""
    if isinstance(value, (tuple, list)):
        return [plain(each) for each in value]
    if isinstance(value, dict):
        return [plain(value[key]) for key in sorted(value)]
    if hasattr(value, "toarray"):
        return plain(torch.from_numpy(value.toarray()))
    if not isinstance(value, torch.Tensor):
        return value
    return str(value.dtype), value.detach().to_dense().to(torch.complex128).numpy()


def copy(arg):
    """With the same strides."""
    if not isinstance(arg, torch.Tensor):
        return arg
    fresh = torch.empty_strided(arg.shape, arg.stride(), dtype=arg.dtype)
    return fresh.copy_(arg.detach()).requires_grad_(arg.requires_grad)


def outcome(function, args, kwargs):
    """The result, or the error's text. A result with a gradient comes with those of the inputs."""
    args, kwargs = list(map(copy, args)), {key: copy(arg) for key, arg in kwargs.items()}
    leaves = [arg for arg in [*args, *kwargs.values()] if getattr(arg, "requires_grad", False)]
    try:
        result = function(*args, **kwargs)
        first = result[0] if isinstance(result, (tuple, list)) and leaves else result
        if getattr(first, "requires_grad", False):
            weights = torch.arange(first.numel()).view(first.shape) % 3 - 1
            result = result, torch.autograd.grad((first * weights).sum(), leaves, allow_unused=True)
        return plain(result)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def outcome_in_a_fork(function, args, kwargs):
    """Some calls crash the originals, hang them, or overwrite their memory."""
    reader, writer = os.pipe()
    if os.fork() == 0:
        signal.alarm(10)
        with os.fdopen(writer, "wb") as pipe:
            pickle.dump(outcome(function, args, kwargs), pipe)
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        reply = pipe.read()
    return pickle.loads(reply) if os.wait()[1] == 0 else "crashed"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    results = [
        outcome_in_a_fork(each, args, kwargs) for each, _, args, kwargs in calls(sys.argv[1])
    ]
    Path(sys.argv[2]).write_bytes(pickle.dumps(results))
