"""The check that the CUDA library makes on each GPU's first call; see stamp/device_check.h."""

import atexit
import ctypes

import torch

from .compatibility import Version, check_gpu
from .stamp import Stamp

_DeviceCheck = ctypes.CFUNCTYPE(None, ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64)


def install_device_check(library: ctypes.CDLL, stamp: Stamp) -> None:
    def check(index: int, reason: int, capacity: int) -> None:
        try:
            gpu = f"cuda:{index} ({torch.cuda.get_device_name(index)})"
            check_gpu(stamp, gpu, torch.cuda.get_device_capability(index), _driver_version())
        except Exception as error:  # ctypes would print it and let the call go on.
            text = str(error).encode()[: capacity - 1]
            ctypes.memmove(reason, text, len(text))

    callback = _DeviceCheck(check)
    library.fastsparse_set_device_check(callback)

    # The argument keeps the callback alive for as long as the library may call it.
    atexit.register(lambda _: library.fastsparse_set_device_check(None), callback)


def _driver_version() -> Version:
    version = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000, version.value % 1000 // 10
