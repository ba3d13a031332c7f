"""torch_spline_conv's names, served by fastsparse unless the original is installed."""

from _fastsparse_aliases import give_way

if not give_way(__name__):
    from fastsparse._replaces import namespace as _namespace
    from fastsparse._replaces import spline_operators as _operators

    from .basis import spline_basis
    from .conv import spline_conv
    from .weighting import spline_weighting

    _namespace.define("torch_spline_conv", _operators.KERNELS)

    __version__ = "1.2.2"
    __all__ = ["__version__", "spline_basis", "spline_conv", "spline_weighting"]
