from fastsparse._dropin.testing import with_each_device as withCUDA
from fastsparse._dropin.testing import with_fixed_seed as withSeed

__all__ = ["withCUDA", "withSeed"]
