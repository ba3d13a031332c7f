"""One seed gives the mask of `F.dropout`, and the same numbers after it."""

import pytest
import torch

from fastsparse._messages.dropout import dropout_mask


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("shape", [(0, 2), (7, 3), (20_001, 4)])
@pytest.mark.parametrize("p", [0.0, 0.6, 1.0])
def test_the_mask_and_the_generator_are_those_of_dropout(dtype, shape, p, device):
    ones = torch.ones(shape, dtype=dtype, device=device)

    def seeded(draw):
        torch.manual_seed(0)
        return draw(), torch.rand(5, device=device)

    torch.testing.assert_close(
        seeded(lambda: dropout_mask(shape, p, dtype, ones.device)),
        seeded(lambda: torch.nn.functional.dropout(ones, p) != 0),
    )


def test_a_bad_probability_is_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        dropout_mask((3,), 1.5, torch.float32, torch.device("cpu"))
