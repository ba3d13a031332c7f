"""MKL's inspector-executor product at its best: hinted, and optimised for one width."""

import ctypes
import functools
import importlib.metadata
import weakref
from ctypes import byref, c_float, c_int, c_void_p

import torch
from torch import Tensor

_AS_IT_IS, _BASE_ZERO, _ROW_MAJOR, _AGGRESSIVE, _GNU_THREADS = 10, 0, 101, 81, 3
_EXPECTED_CALLS = 100_000


class _Description(ctypes.Structure):
    _fields_ = (("type", c_int), ("mode", c_int), ("diag", c_int))


_GENERAL = _Description(20, 42, 50)


@functools.cache
def _library() -> ctypes.CDLL:
    files = importlib.metadata.files("mkl") or []  # raises a ModuleNotFoundError without it
    library = ctypes.CDLL(str(next(f for f in files if f.name.startswith("libmkl_rt.so")).locate()))
    library.MKL_Set_Threading_Layer(_GNU_THREADS)  # so that it shares torch's threads
    library.MKL_Set_Num_Threads(torch.get_num_threads())
    return library


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), f"mkl_sparse_{name}")(*arguments):
        raise RuntimeError(f"mkl_sparse_{name} returned status {status}")


class Product:
    """`csr @ x`, for float32 values and int32 indices."""

    def __init__(self, csr: Tensor, width: int) -> None:
        self._csr, self._shape, self._handle = csr, (csr.size(0), width), c_void_p()
        rowptr = csr.crow_indices()
        arrays = (
            c_void_p(t.data_ptr()) for t in (rowptr, rowptr[1:], csr.col_indices(), csr.values())
        )
        _call("s_create_csr", byref(self._handle), _BASE_ZERO, *csr.shape, *arrays)
        weakref.finalize(self, _call, "destroy", self._handle)
        _call("set_mm_hint", self._handle, _AS_IT_IS, _GENERAL, _ROW_MAJOR, width, _EXPECTED_CALLS)
        _call("set_memory_hint", self._handle, _AGGRESSIVE)
        _call("optimize", self._handle)
        self._multiply = _library().mkl_sparse_s_mm
        self._first = _AS_IT_IS, c_float(1), self._handle, _GENERAL, _ROW_MAJOR
        self._zero = c_float(0)

    def __call__(self, x: Tensor) -> Tensor:
        out, width = torch.empty(self._shape), self._shape[1]
        source, target = c_void_p(x.data_ptr()), c_void_p(out.data_ptr())
        self._multiply(*self._first, source, width, width, self._zero, target, width)
        return out
