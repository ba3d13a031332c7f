"""The rules that decide whether a build suits a PyTorch, a driver and a GPU."""

import os
import re
import warnings
from pathlib import Path

from .stamp import Stamp, UnusableBuildError, rebuild
from .version import VERSION

ALLOW_CUDA_MISMATCH = "FASTSPARSE_ALLOW_CUDA_MISMATCH"

Version = tuple[int, int]


def check_package_version(path: Path, stamp: Stamp) -> None:
    if stamp["fastsparse"] != VERSION:
        raise _left_over(path, f"it is version {stamp['fastsparse']}, and the package is {VERSION}")


def check_same_build(path: Path, stamp: Stamp, cpu_stamp: Stamp) -> None:
    differences = [
        f"{key} is {stamp.get(key)} in it and {value} in the CPU library"
        for key, value in cpu_stamp.items()
        if stamp.get(key) != value
    ]
    if differences:
        raise _left_over(path, "; ".join(differences))


def check_torch(stamp: Stamp, torch_version: str, cxx11_abi: bool) -> None:
    oldest = stamp["oldest_torch"]
    if _parse(torch_version) < _parse(oldest):
        raise UnusableBuildError(
            f"fastsparse needs PyTorch {oldest} or newer, but this is PyTorch {torch_version}.",
            f'pip install --upgrade "torch>={oldest}"',
        )
    if stamp["cxx11_abi"] not in (None, cxx11_abi):
        flag = "_GLIBCXX_USE_CXX11_ABI"
        raise UnusableBuildError(
            f"fastsparse and PyTorch use different C++ ABIs: fastsparse was built with "
            f"{flag}={not cxx11_abi:d}, and PyTorch {torch_version} with {flag}={cxx11_abi:d}.",
            rebuild(f"CXXFLAGS=-D{flag}={cxx11_abi:d}"),
        )


def check_torch_cuda(stamp: Stamp, torch_version: str, torch_cuda: str | None) -> None:
    if torch_cuda is None:
        raise UnusableBuildError(
            f"fastsparse's GPU operators need a CUDA build of PyTorch, and PyTorch {torch_version} "
            "is not one.",
            "install a CUDA build of PyTorch, or keep the tensors on the CPU",
        )
    major = _parse(torch_cuda)[0]
    with_toolkit = f"with nvcc from CUDA {major} on PATH, {rebuild('FASTSPARSE_CUDA=ON')}"
    if stamp["cuda"] is None:
        raise UnusableBuildError(
            f"fastsparse was built without CUDA, and PyTorch {torch_version} uses CUDA "
            f"{torch_cuda}.",
            with_toolkit,
        )
    if _parse(stamp["cuda"])[0] != major and os.environ.get(ALLOW_CUDA_MISMATCH) != "1":
        raise UnusableBuildError(
            f"fastsparse and PyTorch use different CUDA major versions: fastsparse was built with "
            f"CUDA {stamp['cuda']}, and PyTorch {torch_version} with CUDA {torch_cuda}.",
            f"{with_toolkit}. fastsparse carries its own CUDA runtime, so you can also try this "
            f"build as it is, with {ALLOW_CUDA_MISMATCH}=1.",
        )


def check_gpu(stamp: Stamp, gpu: str, capability: Version, driver: Version) -> None:
    """Raises, or warns if PTX must be compiled. `driver` is the newest CUDA that it supports."""
    toolkit = _parse(stamp["cuda"] or "")
    architectures = stamp["cuda_architectures"]
    for_this_gpu = rebuild(f"TORCH_CUDA_ARCH_LIST={_show(capability)}")
    too_old = (
        f"The NVIDIA driver is too old for fastsparse: it supports up to CUDA {_show(driver)}, "
        f"and fastsparse was built with CUDA {stamp['cuda']}."
    )
    if driver[0] < toolkit[0]:
        raise UnusableBuildError(
            too_old,
            f"update the driver, or with nvcc from CUDA {driver[0]} on PATH, "
            + rebuild("FASTSPARSE_CUDA=ON"),
        )

    usable = [name for name in architectures if _runs_on(name, capability)]
    if any(not name.endswith("+PTX") for name in usable):
        return
    both_sides = (
        f"{gpu} is sm_{capability[0]}{capability[1]}, and the build covers "
        f"{', '.join(f'sm_{name}' for name in architectures)}."
    )
    if not usable:
        raise UnusableBuildError(f"fastsparse has no code for this GPU: {both_sides}", for_this_gpu)
    # Machine code runs on any driver of its major version, but PTX needs its minor version too.
    if driver < toolkit:
        raise UnusableBuildError(
            f"{too_old} It cannot compile that version's PTX, which it would have to: {both_sides}",
            f"update the driver, or {for_this_gpu}",
        )
    warnings.warn(
        f"The NVIDIA driver must compile fastsparse's kernels from PTX: {both_sides} The first "
        f"calls can take minutes and look like a hang.\nFix: {for_this_gpu}",
        RuntimeWarning,
        stacklevel=1,
    )


def _runs_on(architecture: str, capability: Version) -> bool:
    """`architecture` is "86" for machine code, "90a" for one GPU's own, or "90+PTX" for PTX."""
    name = architecture.removesuffix("+PTX")
    built_for = divmod(int(name.rstrip("af")), 10)
    if name.endswith("a"):
        return built_for == capability
    crosses_generations = name != architecture and name.isdigit()
    return built_for <= capability and (crosses_generations or built_for[0] == capability[0])


def _left_over(path: Path, difference: str) -> UnusableBuildError:
    return UnusableBuildError(
        f"fastsparse's native library {path} is left from another build: {difference}.",
        f"delete that file, then {rebuild()}",
    )


def _parse(version: str) -> Version:
    major, minor = re.findall(r"\d+", version)[:2]
    return int(major), int(minor)


def _show(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
