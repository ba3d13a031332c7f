"""torch_scatter's names, served by fastsparse unless the original is installed."""

from _fastsparse_aliases import give_way

if not give_way(__name__):
    from fastsparse._replaces import namespace as _namespace
    from fastsparse._replaces import scatter_operators as _operators

    # As in the original, a function takes the place of a submodule with its name.
    from . import utils  # noqa: F401
    from .composite import scatter_log_softmax, scatter_logsumexp, scatter_softmax, scatter_std
    from .scatter import (
        scatter,
        scatter_add,
        scatter_max,
        scatter_mean,
        scatter_min,
        scatter_mul,
        scatter_sum,
    )
    from .segment_coo import (
        gather_coo,
        segment_add_coo,
        segment_coo,
        segment_max_coo,
        segment_mean_coo,
        segment_min_coo,
        segment_sum_coo,
    )
    from .segment_csr import (
        gather_csr,
        segment_add_csr,
        segment_csr,
        segment_max_csr,
        segment_mean_csr,
        segment_min_csr,
        segment_sum_csr,
    )

    _namespace.define("torch_scatter", _operators.KERNELS)

    __version__ = "2.1.2"
    __all__ = [
        "__version__",
        "gather_coo",
        "gather_csr",
        "scatter",
        "scatter_add",
        "scatter_log_softmax",
        "scatter_logsumexp",
        "scatter_max",
        "scatter_mean",
        "scatter_min",
        "scatter_mul",
        "scatter_softmax",
        "scatter_std",
        "scatter_sum",
        "segment_add_coo",
        "segment_add_csr",
        "segment_coo",
        "segment_csr",
        "segment_max_coo",
        "segment_max_csr",
        "segment_mean_coo",
        "segment_mean_csr",
        "segment_min_coo",
        "segment_min_csr",
        "segment_sum_coo",
        "segment_sum_csr",
    ]
