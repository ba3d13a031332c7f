import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.skipif(
    not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")),
    reason="needs `apt-get install g++-aarch64-linux-gnu qemu-user`",
)
def test_cpu_kernels_under_qemu():
    build = ROOT / "build/aarch64"
    toolchain = Path(__file__).with_name("aarch64.cmake")
    options = ["-DFASTSPARSE_OPERATORS=OFF", "-DFASTSPARSE_TESTS=ON", "-DFASTSPARSE_CUDA=OFF"]
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count()))
    for command in (
        ["cmake", "-S", ROOT, "-B", build, "--toolchain", toolchain, *options],
        ["cmake", "--build", build, "-j", jobs, "--target", "fastsparse_cpu_tests"],
        ["ctest", "--test-dir", build, "-R", "cpu_kernels", "--no-tests=error", "--verbose"],
    ):
        subprocess.run(command, check=True)
