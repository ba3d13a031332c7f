"""The parameters over which test suites written for the original packages loop."""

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
