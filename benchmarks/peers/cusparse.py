"""cusparseSpMM at its best: descriptors, workspace and preprocessing are made once."""

import ctypes
import functools
from ctypes import byref, c_float, c_int64, c_size_t, c_void_p

import torch
from torch import Tensor

ALGORITHMS = {"ALG1": 4, "ALG2": 6, "ALG3": 12}
_FLOAT32, _INT32, _BASE_ZERO, _ROW_MAJOR, _AS_IT_IS = 0, 2, 0, 2, 0


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcusparse.so.12")  # the copy that torch has loaded


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), f"cusparse{name}")(*arguments):
        raise RuntimeError(f"cusparse{name} returned status {status}")


def _create(kind: str, *arguments: object) -> c_void_p:
    handle = c_void_p()
    _call(f"Create{kind}", byref(handle), *arguments)
    return handle


def _address(tensor: Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def _dense(x: Tensor) -> c_void_p:
    sizes = map(c_int64, (*x.shape, x.stride(0)))
    return _create("DnMat", *sizes, _address(x), _FLOAT32, _ROW_MAJOR)


def _sparse(csr: Tensor) -> c_void_p:
    sizes = map(c_int64, (*csr.shape, csr.values().numel()))
    arrays = map(_address, (csr.crow_indices(), csr.col_indices(), csr.values()))
    return _create("Csr", *sizes, *arrays, _INT32, _INT32, _BASE_ZERO, _FLOAT32)


@functools.cache
def _handle() -> c_void_p:
    """It works on the default stream, as the benchmark does."""
    return _create("")


class Product:
    """`csr @ x` in float32, always into the same output."""

    def __init__(self, csr: Tensor, x: Tensor, algorithm: str) -> None:
        self._operands = csr, x
        self._out = x.new_zeros(csr.size(0), x.size(1))
        one, zero = byref(c_float(1)), byref(c_float(0))
        self._arguments = (
            *(_handle(), _AS_IT_IS, _AS_IT_IS),
            *(one, _sparse(csr), _dense(x), zero, _dense(self._out)),
            *(_FLOAT32, ALGORITHMS[algorithm]),
        )
        size = c_size_t()
        _call("SpMM_bufferSize", *self._arguments, byref(size))
        self._workspace = x.new_empty(size.value + 1, dtype=torch.uint8)
        _call("SpMM_preprocess", *self._arguments, _address(self._workspace))

    def __call__(self) -> Tensor:
        _call("SpMM", *self._arguments, _address(self._workspace))
        return self._out
