"""The script that each child process runs. The parent never imports torch or loads the driver."""

import ctypes
import faulthandler
import importlib
import json
import os
import resource
import signal
import sys
import warnings
from typing import Any

_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


def describe_driver() -> dict[str, Any] | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None

    def ask(function: Any, *arguments: int) -> int:
        answer = ctypes.c_int()
        function(ctypes.byref(answer), *arguments)
        return answer.value

    driver.cuInit(0)
    gpus = []
    for ordinal in range(ask(driver.cuDeviceGetCount)):
        device = ask(driver.cuDeviceGet, ordinal)
        name = ctypes.create_string_buffer(256)
        driver.cuDeviceGetName(name, len(name), device)
        major, minor = (ask(driver.cuDeviceGetAttribute, a, device) for a in _CAPABILITY_ATTRIBUTES)
        gpus.append({"name": name.value.decode(), "architecture": f"{major}{minor}"})
    version = ask(driver.cuDriverGetVersion)
    return {"cuda": f"{version // 1000}.{version % 1000 // 10}", "gpus": gpus}


def describe_torch() -> dict[str, Any]:
    import torch

    return {
        "version": str(torch.__version__),
        "path": torch.__path__[0],
        "cuda": torch.version.cuda,
        "cxx11_abi": torch.compiled_with_cxx11_abi(),
        "gpu_count": torch.cuda.device_count() if torch.cuda.is_available() else 0,
    }


def import_extension(name: str) -> str:
    import torch  # noqa: F401  (Extensions expect libtorch to be loaded.)

    return str(getattr(importlib.import_module(name), "__version__", ""))


def import_fastsparse() -> str | None:
    from fastsparse._runtime.loader import cuda_problem

    return cuda_problem()


def self_test(device: str) -> None:
    import torch

    import fastsparse

    torch.manual_seed(0)
    dense = torch.rand(200, 300) * (torch.rand(200, 300) < 0.05)
    x, upstream = torch.rand(300, 47), torch.rand(200, 47)

    operand = x.to(device).requires_grad_()
    product = fastsparse.SparseTensor.from_dense(dense.to(device)) @ operand
    (gradient,) = torch.autograd.grad(product, operand, upstream.to(device))
    for name, actual, expected in (
        ("product", product, dense.double() @ x.double()),
        ("gradient", gradient, dense.double().T @ upstream.double()),
    ):
        if not torch.allclose(actual.cpu().double(), expected, atol=1e-5):
            raise ArithmeticError(f"the {name} differs from the dense result")


def thorough_test(device: str) -> None:
    from fastsparse_doctor.thorough import compare_with_cpu

    compare_with_cpu(device)


def compare_layers(device: str) -> list[dict[str, Any]]:
    from fastsparse_doctor import fusion

    return fusion.compare_layers(device)


def _record_load_errors() -> list[list[str]]:
    """torchvision and others swallow a failed load, and fail later with an unrelated message."""
    errors = []
    load = ctypes.CDLL.__init__

    def recording_load(self: ctypes.CDLL, name: Any, *args: Any, **kwargs: Any) -> None:
        try:
            load(self, name, *args, **kwargs)
        except OSError as error:
            errors.append([str(name), str(error)])
            raise

    ctypes.CDLL.__init__ = recording_load  # type: ignore[method-assign]
    return errors


def _chain(error: BaseException | None) -> list[str]:
    if error is None:
        return []
    inner = error.__cause__ if error.__suppress_context__ else error.__context__
    return [*_chain(inner), f"{type(error).__name__}: {error}"]


def _main() -> None:
    descriptor, sys.path[:], probe, arguments = json.loads(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(all_threads=False)
    faulthandler.register(signal.SIGTERM, all_threads=False, chain=True)

    reply: dict[str, Any] = {"load_errors": _record_load_errors()}
    with warnings.catch_warnings(record=True) as caught:
        try:
            reply["value"] = globals()[probe](*arguments)
        except BaseException as error:
            reply["errors"] = _chain(error)
    reply["warnings"] = [str(warning.message) for warning in caught]
    os.write(descriptor, json.dumps(reply).encode())


if __name__ == "__main__":
    _main()
