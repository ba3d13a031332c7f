"""SuiteSparse:GraphBLAS at its best: its operands are in its own form before any timing."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..harness.operation import Call, library


def product(csr: Tensor, x: Tensor, into_zeros: bool) -> Call:
    """Adding to a full matrix takes another kernel than making a new one, which may be faster."""
    graphblas = library("graphblas")
    graphblas.ss.config["nthreads"] = torch.get_num_threads()
    arrays = (part.numpy() for part in (csr.crow_indices(), csr.col_indices(), csr.values()))
    left = graphblas.Matrix.from_csr(*arrays, ncols=csr.size(1))
    right = graphblas.Matrix.ss.import_fullr(x.detach().numpy())

    # One matrix holds every result: a discarded one keeps its memory until Python collects cycles.
    out = graphblas.Matrix(np.float32, csr.size(0), x.size(1))

    def multiply() -> Any:
        out.clear()
        if into_zeros:
            out.ss.pack_fullr(np.zeros(out.shape, np.float32), take_ownership=True)
            out(graphblas.binary.plus) << left.mxm(right)
        else:
            out << left.mxm(right)
        return out.wait()

    return multiply


def dense_of(result: Any) -> Tensor:
    return result if isinstance(result, Tensor) else torch.from_numpy(result.to_dense(0))
