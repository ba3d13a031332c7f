"""The least time that a case could take on this machine, from rates measured in the same run."""

import functools

import torch

from .timing import time_calls


@functools.cache
def copy_rate(log2_bytes: int) -> float:
    """Bytes read plus written per second, by a copy of that footprint into mapped memory."""
    source, target = torch.ones(2, 2**log2_bytes // 8)
    return 2**log2_bytes / min(time_calls(lambda: target.copy_(source), 0.05))


@functools.cache
def arithmetic_rate() -> float:
    """Floating-point operations per second of a dense float32 product."""
    square = torch.ones(1024, 1024)
    return 2 * 1024**3 / min(time_calls(lambda: square @ square, 0.2))


def limit_seconds(bytes_moved: int, operations: int) -> float:
    log2_bytes = min(max(bytes_moved.bit_length() - 1, 18), 29)
    return max(bytes_moved / copy_rate(log2_bytes), operations / arithmetic_rate())
