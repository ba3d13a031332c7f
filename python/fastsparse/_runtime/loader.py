"""Loads the CPU library, and the CUDA library where it can be used."""

import ctypes
import functools
import json
import os
import sysconfig
from pathlib import Path
from typing import NoReturn

import torch

from . import compatibility
from .gpu import install_device_check
from .stamp import Stamp, UnusableBuildError, read_stamp, rebuild

_DIRECTORY = Path(__file__).parents[1] / "_native"
_CPU_LIBRARY = _DIRECTORY / "libfastsparse_cpu.so"
_CUDA_LIBRARY = _DIRECTORY / "libfastsparse_cuda.so"

# Names a library to load in place of both. The tests use it for the simulated GPU.
_SUBSTITUTE = "FASTSPARSE_OPERATOR_LIBRARY"

# torch drops a registration when its Library is collected.
_registrations: list[torch.library.Library] = []


def load() -> None:
    """Registers the operators in `torch.ops.fastsparse`, or raises ImportError with the fix."""
    _load_once()


def cuda_problem() -> str | None:
    """Why the CUDA library was not loaded, or None if it was."""
    return _load_once()


def has_cuda_kernels(tensor: torch.Tensor) -> bool:
    """Whether the operators run on a GPU for this tensor, be it the simulated one."""
    return tensor.is_cuda or _is_simulated()


@functools.cache
def _is_simulated() -> bool:
    return _first_library() != _CPU_LIBRARY


def build_info() -> Stamp:
    """Returns what the native libraries were built from and for, as a dict.

    - `fastsparse`: the version, which is also `fastsparse.__version__`.
    - `sources`: a digest of the C++ and CUDA source.
    - `torch` and `oldest_torch`: the PyTorch that it was built against, and the oldest that it runs
      on.
    - `cxx11_abi`: `_GLIBCXX_USE_CXX11_ABI`, or None without libstdc++.
    - `compiler`: its name and version.
    - `cuda`: the toolkit's version, or None in a CPU-only build.
    - `cuda_architectures`: machine code, and PTX that newer GPUs can compile, as in
      `["90", "90+PTX"]`.
    """
    path = _DIRECTORY / f"_build_info{sysconfig.get_config_var('EXT_SUFFIX')}"
    compatibility.check_same_build(path, read_stamp(path), read_stamp(_CPU_LIBRARY))
    from .._native import _build_info

    return json.loads(_build_info.stamp())


def native_operators() -> list[str]:
    """The names in `torch.ops.fastsparse` that have a CPU kernel of their own."""
    names = _open(_first_library()).fastsparse_operator_names
    names.restype = ctypes.c_char_p
    return names().decode().split()


def _first_library() -> Path:
    return Path(os.environ.get(_SUBSTITUTE, _CPU_LIBRARY))


@functools.cache
def _load_once() -> str | None:
    path = _first_library()
    stamp = read_stamp(path)
    compatibility.check_package_version(path, stamp)
    compatibility.check_torch(stamp, torch.__version__, torch.compiled_with_cxx11_abi())
    _open(path)
    if path != _CPU_LIBRARY:
        return _refuse_cuda_tensors(f"{_SUBSTITUTE} has replaced fastsparse's CUDA library.")
    try:
        _load_cuda(stamp)
    except UnusableBuildError as error:
        return _refuse_cuda_tensors(str(error))
    return None


def _load_cuda(stamp: Stamp) -> None:
    compatibility.check_torch_cuda(stamp, torch.__version__, torch.version.cuda)
    compatibility.check_same_build(_CUDA_LIBRARY, read_stamp(_CUDA_LIBRARY), stamp)
    install_device_check(_open(_CUDA_LIBRARY), stamp)


def _open(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise UnusableBuildError(
            f"The system could not load fastsparse's native library: {error}",
            f"build it on this machine: {rebuild()}",
        ) from None


def _refuse_cuda_tensors(reason: str) -> str:
    """Makes every operator answer a CUDA tensor with `reason`, not the dispatcher's long list."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(reason)

    library = torch.library.Library("fastsparse", "IMPL")
    _registrations.append(library)
    for name in native_operators():
        library.impl(name, refuse, "CUDA")
    return reason
