import pytest
import torch
from support import assert_matches, check_derivatives, raises_fault, small_integers

import fastsparse

REDUCTIONS = ["sum", "mean", "min", "max"]


def reference(reduce, src, indptr):
    """For a (batch, length, width) source and (batch, segments + 1) pointers."""
    out = torch.zeros(src.size(0), indptr.size(1) - 1, src.size(2), dtype=torch.float64)
    arg = torch.full(out.shape, src.size(1))
    for batch, pointers in enumerate(indptr.expand(src.size(0), -1).tolist()):
        for segment in range(out.size(1)):
            begin, end = pointers[segment : segment + 2]
            if begin < end:
                reduced = getattr(src[batch, begin:end].cpu().double(), reduce)(0)
                if reduce in ("min", "max"):
                    reduced, arg[batch, segment] = reduced.values, reduced.indices + begin
                out[batch, segment] = reduced
    return out, arg


def assert_output(output, expected):
    assert_matches(output[0] if isinstance(output, tuple) else output, expected[0])
    assert not isinstance(output, tuple) or torch.equal(output[1].cpu(), expected[1])


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32], ids=str)
@pytest.mark.parametrize("batches", [1, 3])
def test_random_pointers(batches, dtype, reduce, device):
    src = small_integers(3, 12, 2, dtype=dtype).to(device)
    indptr = torch.randint(13, (batches, 6), device=device).sort().values
    function = getattr(fastsparse, f"segment_{reduce}_csr")
    expected = reference(reduce, src, indptr)
    assert_output(function(src, indptr), expected)
    assert_output(function(src[0], indptr[0].int()), [part[0] for part in expected])
    out = torch.full((2, 5, 3), 9, dtype=dtype, device=device).permute(2, 1, 0)
    assert fastsparse.segment_csr(src, indptr, out, reduce) is out
    assert_matches(out, expected[0])


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int32], ids=str)
@pytest.mark.parametrize("batches", [1, 3])
def test_random_ascending_index(batches, dtype, reduce, device):
    src = small_integers(3, 12, 2, dtype=dtype).to(device)
    index = torch.randint(4, (batches, 12), device=device).sort().values
    indptr = torch.searchsorted(index, torch.arange(6, device=device).repeat(batches, 1))
    output = getattr(fastsparse, f"segment_{reduce}_coo")(src, index, dim_size=5)
    assert_output(output, reference(reduce, src, indptr))


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_derivatives(reduce, device):
    src = torch.randn(2, 6, 2, dtype=torch.float64, device=device)
    indptr = torch.tensor([[1, 3, 3, 5], [0, 1, 4, 6]], device=device)
    index = torch.tensor([[0, 0, 1, 1, 1, 3], [1, 1, 1, 2, 2, 2]], device=device)
    check_derivatives(lambda src: fastsparse.segment_csr(src, indptr, reduce=reduce), src)
    check_derivatives(lambda src: fastsparse.segment_coo(src, index, reduce=reduce), src)


def test_gathers(device):
    src = torch.tensor([[1.0, 2.0], [3.0, 4.0]], dtype=torch.float64, device=device)
    indptr = torch.tensor([[0, 2, 3], [1, 1, 2]], device=device)
    index = torch.tensor([[0, 0, 1], [0, 1, 1]], device=device)
    assert fastsparse.gather_csr(src, indptr).tolist() == [[1, 1, 2], [0, 4, 0]]
    assert fastsparse.gather_csr(src, indptr[0]).tolist() == [[1, 2], [1, 2], [3, 4]]
    out = src.new_full((2, 4), 9)
    assert fastsparse.gather_csr(src, indptr, out).tolist() == [[1, 1, 2, 9], [9, 4, 9, 9]]
    assert fastsparse.gather_coo(src, index).tolist() == [[1, 1, 2], [3, 4, 4]]
    assert fastsparse.gather_coo(src, index[:1]).tolist() == [[1, 1, 2], [3, 3, 4]]
    check_derivatives(lambda src: fastsparse.gather_csr(src, indptr), src)
    check_derivatives(lambda src: fastsparse.gather_coo(src, index), src)


@pytest.mark.parametrize("indptr", [[0, 2, 1], [0, 1, 4], [-1, 1, 3], [[0, 1, 4], [2, 2, 3]]])
def test_bad_pointers(indptr, device):
    indptr = torch.tensor(indptr, device=device)
    with raises_fault((ValueError, IndexError), "outside the valid range"):
        fastsparse.segment_csr(torch.ones(*indptr.shape[:-1], 3, device=device), indptr)


def test_an_index_that_does_not_ascend(device):
    with raises_fault(ValueError, "must be sorted"):
        fastsparse.segment_coo(torch.ones(2, device=device), torch.tensor([1, 0], device=device))


def test_gather_refuses_an_index_out_of_range(device):
    with raises_fault(IndexError, r"gather: index\[1\] is 2"):
        fastsparse.gather_coo(torch.ones(2, device=device), torch.tensor([0, 2], device=device))


def test_segments_have_no_product():
    with pytest.raises(ValueError, match="'mul'"):
        fastsparse.segment_csr(torch.ones(2), torch.tensor([0, 2]), reduce="mul")
