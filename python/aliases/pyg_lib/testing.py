from fastsparse._replaces.testing import with_each_device as withCUDA
from fastsparse._replaces.testing import with_fixed_seed as withSeed

__all__ = ["withCUDA", "withSeed"]
