"""Seeded inputs. They come from NumPy, whose random stream is the same beside any torch."""

import numpy as np
import torch

DTYPES = [
    *(torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.complex64),
    *(torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.bool),
]
RANDOM = np.random.RandomState()


def numbers(shape, dtype=torch.float32):
    """Small and without zeros, so that sums and products are exact in every dtype."""
    choices = [1, 2] if dtype == torch.uint8 else [-2, -1, 1, 2]
    return torch.tensor(RANDOM.choice(choices, shape)).to(dtype)


def indices(bound, shape):
    return torch.tensor(RANDOM.randint(bound, size=shape))


def uniform(shape, dtype=torch.float32):
    """In [0, 1), and so without ties."""
    return torch.tensor(RANDOM.random_sample(shape)).to(dtype)


def forms(tensor):
    """The tensor in each dtype, with gaps in memory, with an axis more, and with a gradient."""
    yield from (tensor.to(dtype) for dtype in DTYPES)
    yield torch.stack([tensor, tensor], -1)[..., 0]
    yield from (tensor.unsqueeze(0), tensor.unsqueeze(-1))
    yield from (tensor.tolist(), tensor.numpy())
    if tensor.is_floating_point():
        yield tensor.clone().requires_grad_()


def scalar_forms(number):
    yield from (float(number), np.float32(number), np.array(number), np.array(number)[()])
    yield from (torch.tensor(number), torch.tensor([number]))
    yield torch.tensor(float(number), requires_grad=True)


def variations(name, **kwargs):
    """The call, and then the same with each tensor or number in turn in each of its forms."""
    yield name, (), kwargs
    for key, value in kwargs.items():
        if isinstance(value, torch.Tensor):
            others = forms(value)
        elif isinstance(value, bool):
            others = [int(value), np.bool_(value), torch.tensor(value), None]
        else:
            others = scalar_forms(value) if isinstance(value, (int, float)) else []
        yield from ((name, (), kwargs | {key: other}) for other in others)
