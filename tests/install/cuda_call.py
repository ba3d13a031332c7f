"""Run as a script: calls an operator on the CPU and on "cuda:2", and prints what happened as JSON.

The CUDA tensor is host memory under another name, so this needs no GPU. The stamp checks come
before anything reads it. Arguments: the GPU's compute capability, as major and minor.
"""

import json
import sys
import warnings

import torch

import fastsparse  # noqa: F401


def as_cuda(tensor):
    device = torch.device("cuda:2")
    storage = torch._C._construct_storage_from_data_pointer(
        tensor.data_ptr(), device, tensor.nbytes
    )
    metadata = {"size": tensor.shape, "stride": tensor.stride(), "storage_offset": 0}
    metadata |= {"dtype": tensor.dtype, "device": device, "nbytes": tensor.nbytes}
    return torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(metadata, storage)


torch.cuda.get_device_name = lambda index: "Test GPU"
torch.cuda.get_device_capability = lambda index: tuple(map(int, sys.argv[1:]))

index = torch.tensor([0, 0, 2])
report = {"cpu": torch.ops.fastsparse.ind2ptr(index, 3).tolist(), "errors": []}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for _ in range(2):
        try:
            torch.ops.fastsparse.ind2ptr(as_cuda(index), 3)
        except RuntimeError as error:
            report["errors"].append(str(error))
report["warnings"] = [str(warning.message) for warning in caught]
print(json.dumps(report))
