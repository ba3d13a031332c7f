"""pyg-lib's names, served by fastsparse unless the original is installed."""

from _fastsparse_aliases import give_way

if not give_way(__name__):
    import torch as _torch

    from fastsparse._replaces import namespace as _namespace
    from fastsparse._replaces import pyg_operators as _operators

    from . import ops, partition, sampler

    _namespace.define("pyg", _operators.KERNELS)

    cuda_version = _torch.ops.pyg.cuda_version
    __version__ = "0.8.0"
    __all__ = ["__version__", "cuda_version", "ops", "partition", "sampler"]
