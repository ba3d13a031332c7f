"""The least time that a case could take on this machine, from rates measured in the same run."""

import functools

import torch

from .timing import turn_of


@functools.cache
def copy_rate(log2_bytes: int, device: torch.device) -> float:
    """Bytes read plus written per second, by a copy of that footprint into mapped memory."""
    source, target = torch.ones(2, 2**log2_bytes // 8, device=device)
    return 2**log2_bytes / min(turn_of(lambda: target.copy_(source), device)(0.05))


@functools.cache
def arithmetic_rate(device: torch.device) -> float:
    """Floating-point operations per second of a dense float32 product."""
    side = 1024 if device.type == "cpu" else 4096
    square = torch.ones(side, side, device=device)
    return 2 * side**3 / min(turn_of(lambda: square @ square, device)(0.2))


def limit_seconds(bytes_moved: int, operations: int, device: torch.device) -> float:
    log2_bytes = min(max(bytes_moved.bit_length() - 1, 18), 29)
    return max(bytes_moved / copy_rate(log2_bytes, device), operations / arithmetic_rate(device))
