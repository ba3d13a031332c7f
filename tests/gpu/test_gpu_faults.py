"""A bad index is reported late but surely, and the device goes on working."""

import pytest
import torch

import fastsparse

MESSAGE = r"fastsparse::spmm_sum: col\[1\] is 5, outside the valid range \[0, 1\]"


def spmm(device, columns):
    rowptr, col = torch.tensor([0, 1, 2], device=device), torch.tensor(columns, device=device)
    return torch.ops.fastsparse.spmm_sum(rowptr, col, None, torch.ones(2, 4, device=device))


@pytest.fixture(autouse=True)
def _deferred_checks(monkeypatch):
    monkeypatch.delenv("FASTSPARSE_SYNC_CHECKS", raising=False)


def test_next_call_raises_and_the_one_after_works(gpu):
    out = spmm(gpu, [0, 5]).cpu()
    assert out[0].tolist() == [1, 1, 1, 1]
    assert out[1].isnan().all()
    with pytest.raises(IndexError, match=MESSAGE):
        spmm(gpu, [0, 1])
    assert spmm(gpu, [0, 1]).sum() == 8


def test_check_errors_raises_once(gpu):
    spmm(gpu, [0, 5])
    with pytest.raises(fastsparse.IndexRangeError, match=MESSAGE):
        fastsparse.check_errors()
    fastsparse.check_errors()


def test_sync_checks_raise_in_the_guilty_call(gpu, monkeypatch):
    monkeypatch.setenv("FASTSPARSE_SYNC_CHECKS", "1")
    with pytest.raises(IndexError, match=MESSAGE):
        spmm(gpu, [0, 5])


def test_constructor_raises_at_once(gpu):
    index = torch.tensor([0, 2], device=gpu)
    with pytest.raises(IndexError, match=r"col\[1\] is 2"):
        fastsparse.SparseTensor(row=index, col=index, sparse_sizes=(3, 2))


def test_fault_that_nobody_saw_is_printed_at_exit(gpu, fresh_process):
    script = """
        index = torch.tensor([0, 9], device=device)
        fastsparse.scatter_sum(torch.ones(2, device=device), index, dim_size=3)
    """
    assert "index[1] is 9, outside the valid range [0, 2]" in fresh_process(gpu, script)
