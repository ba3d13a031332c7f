import shutil
import subprocess
import sys

import pytest
import torch
from broken import PACKAGE, ROOT, TORCH


@pytest.mark.skipif(
    bool(torch.version.cuda) and not shutil.which("nvcc"),
    reason="the CMake package of a CUDA build of PyTorch needs the CUDA toolkit",
)
@pytest.mark.slow
def test_cpp_example(tmp_path):
    # conda's libtorch also needs its environment's protobuf and libstdc++.
    options = [
        f"-DCMAKE_PREFIX_PATH={PACKAGE.parent};{TORCH.parent};{sys.prefix}",
        f"-DCMAKE_EXE_LINKER_FLAGS=-L{sys.prefix}/lib -Wl,-rpath,{sys.prefix}/lib",
    ]
    subprocess.run(["cmake", "-S", ROOT / "examples/cpp", "-B", tmp_path, *options], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    assert subprocess.check_output([tmp_path / "propagate"], text=True).splitlines() == [
        "weighted sum: [210, 3, 54]",
        "mean: [55, 1, 5.5]",
        "min: [10, 1, 1]",
        "max: [100, 1, 10]",
        "edge scores: [10, 100, 10, 100, 1000]",
        "targets: [0, 0, 1, 2, 2]",
        "sum by source: [7, 6, 2]",
    ]
