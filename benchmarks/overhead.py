"""The cost of one call on a 4 x 4 matrix, which is all overhead."""

import warnings

import torch
from harness.timing import median_seconds, turn_of

from fastsparse import SparseTensor


def main() -> None:
    warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
    adj, x = SparseTensor.eye(4), torch.rand(4, 4)
    csr = adj.to_torch_sparse_csr_tensor()
    calls = {"A @ x": lambda: adj @ x, "torch.sparse.mm": lambda: torch.sparse.mm(csr, x)}
    for call in calls.values():
        torch.testing.assert_close(call(), x)
    for label in ("without a gradient", "recording a gradient"):
        seconds = median_seconds({name: turn_of(call) for name, call in calls.items()})
        print(f"{label}:", ", ".join(f"{name} {s * 1e6:.1f} us" for name, s in seconds.items()))
        x.requires_grad_()


if __name__ == "__main__":
    main()
