"""Runs each program of programs.py on a device, and compares it with float64 on the CPU."""

from collections.abc import Iterator

import torch
from torch import Tensor

import fastsparse

from .programs import PROGRAMS, Inputs, Program

# As a share of the largest expected magnitude.
_TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 8e-2}


def _results(program: Program, device: str, dtype: torch.dtype) -> list[Tensor]:
    """The program's own, and then their gradients."""
    inputs = Inputs(torch.device(device), dtype)
    results = program.run(inputs)
    differentiable = [result for result in results if result.requires_grad]
    if differentiable:
        upstream = [inputs.numbers(*result.shape).to(result.dtype) for result in differentiable]
        results += torch.autograd.grad(differentiable, inputs.leaves, upstream)
    fastsparse.check_errors()
    return [result.detach().cpu() for result in results]


def _agree(actual: Tensor, expected: Tensor, tolerance: float) -> bool:
    if actual.shape != expected.shape or not expected.is_floating_point():
        return torch.equal(actual, expected)
    return bool(((actual - expected).abs() <= tolerance * expected.abs().max()).all())


def disagreements(name: str, device: str) -> Iterator[str]:
    program = PROGRAMS[name]
    expected = _results(program, "cpu", torch.float64)
    for dtype in program.dtypes:
        try:
            pairs = zip(_results(program, device, dtype), expected, strict=True)
        except Exception as error:  # the other programs may still work, which tells more
            yield f"{name} in {dtype} raises {type(error).__name__}: {str(error).splitlines()[0]}"
            continue
        if not all(_agree(actual, wanted, _TOLERANCES[dtype]) for actual, wanted in pairs):
            yield f"{name} in {dtype} differs from the CPU's result in float64"


def compare_with_cpu(device: str) -> None:
    """Another GPU is current meanwhile, if there is one. Raises ArithmeticError with every miss."""
    if device != "cpu":
        torch.cuda.set_device((torch.device(device).index + 1) % torch.cuda.device_count())
    if misses := [miss for name in PROGRAMS for miss in disagreements(name, device)]:
        raise ArithmeticError("\n".join(misses))
