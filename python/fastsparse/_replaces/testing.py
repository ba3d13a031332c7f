"""The parameters over which test suites written for the original packages loop."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

reductions = ["sum", "add", "mean", "min", "max"]
exact_grad_dtypes = [torch.float32, torch.float64]
grad_dtypes = [*exact_grad_dtypes, torch.float16, torch.bfloat16]
dtypes = [*grad_dtypes, torch.int32, torch.int64]
devices = [torch.device("cpu"), *([torch.device("cuda:0")] if torch.cuda.is_available() else [])]


def tensor(x: Any, dtype: torch.dtype, device: torch.device) -> Tensor | None:
    return None if x is None else torch.tensor(x, device=device).to(dtype)


def with_each_device(test: Callable[..., None]) -> Callable[..., None]:
    """Gives a pytest test the parameter `device`."""
    return importlib.import_module("pytest").mark.parametrize("device", devices, ids=str)(test)


def with_fixed_seed(test: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(test)
    def seeded(*args: Any, **kwargs: Any) -> None:
        torch.manual_seed(0)
        test(*args, **kwargs)

    return seeded
