"""A bad index is reported late but surely, and the device goes on working."""

import pytest
import torch

import fastsparse

NEVER_FINISHES, ILLEGAL_ADDRESS, CAPTURE_INVALIDATED = 1, 2, 3  # sim::Trouble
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
        fastsparse.scatter_sum(torch.ones(2, 1, device=device), index, 0, dim_size=3)
    """
    assert "index[1] is 9, outside the valid range [0, 2]" in fresh_process(gpu, script)


def test_the_exit_does_not_wait_for_a_kernel_that_never_ends(gpu, fresh_process):
    script = f"""
        import atexit, os
        # Runs after our hook. The driver's own shutdown might wait.
        atexit.unregister(fastsparse._runtime.faults._report_at_exit)
        atexit.register(os._exit, 0)
        atexit.register(fastsparse._runtime.faults._report_at_exit, os.getpid())
        index = torch.tensor([0, 9], device=device)
        fastsparse.scatter_sum(torch.ones(2, 1, device=device), index, 0, dim_size=3).cpu()
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda._sleep(10**12)
        else:
            torch.ops.simulator.set_trouble({NEVER_FINISHES})
    """
    assert "index[1] is 9" in fresh_process(gpu, script)


def test_bad_pointers_make_a_sampled_product_nan(gpu):
    rowptr, col = torch.tensor([0, 1, 2, 9, 4], device=gpu), torch.arange(4, device=gpu)
    ones = torch.ones(4, 3, device=gpu)
    out = torch.ops.fastsparse.sddmm(rowptr, col, ones, ones).cpu()
    torch.testing.assert_close(out, torch.tensor([3, 3, torch.nan, torch.nan]), equal_nan=True)
    with pytest.raises(ValueError, match=r"rowptr\[3\] is 9"):
        fastsparse.check_errors()


def allocate_too_much(device):
    index = torch.zeros(1, dtype=torch.int64, device=device)
    fastsparse.scatter_sum(torch.ones(1, device=device), index, dim_size=2**50)


def test_a_full_memory_is_out_of_memory(hardware):
    with pytest.raises(torch.OutOfMemoryError, match="scatter_sum: out of memory on cuda"):
        allocate_too_much(hardware)


@pytest.mark.parametrize(
    ("trouble", "error", "message"),
    [
        (NEVER_FINISHES, torch.OutOfMemoryError, "out of memory"),
        (ILLEGAL_ADDRESS, RuntimeError, "after an earlier error: an illegal memory access"),
        (CAPTURE_INVALIDATED, RuntimeError, "error during capture"),
    ],
)
def test_a_failed_allocation_names_its_cause(simulator, trouble, error, message):
    simulator.set_trouble(trouble)
    with pytest.raises(RuntimeError, match=message) as caught:
        allocate_too_much("cpu")
    assert caught.type is error
