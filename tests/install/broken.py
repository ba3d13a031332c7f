"""Makes damaged copies of the installed package, and small native libraries, in a test's folder."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = Path(importlib.util.find_spec("fastsparse").origin).parent
TORCH = Path(importlib.util.find_spec("torch").origin).parent
CPU_LIBRARY = "libfastsparse_cpu.so"
CUDA_LIBRARY = "libfastsparse_cuda.so"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs ELF files and libstdc++")

FAKE_DRIVER = """
#include <cstring>
extern "C" {
int cuInit(unsigned) { return 0; }
int cuDriverGetVersion(int* version) { *version = VERSION; return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char* name, int, int) { std::strcpy(name, "Test GPU"); return 0; }
int cuDeviceGetAttribute(int* value, int which, int) { *value = which == 75 ? 8 : 6; return 0; }
}
"""


def copy_package(site):
    """Returns the folder of native libraries in a new copy of fastsparse under `site`."""
    shutil.copytree(PACKAGE, site / "fastsparse")
    return site / "fastsparse" / "_native"


def restamp(*libraries, **changes):
    for library in libraries:
        image = library.read_bytes()
        old = re.search(rb'\{"fastsparse": [^\0]*', image)[0]
        # Without the compiler's name and the spaces, any change fits in place.
        stamp = json.loads(old) | {"compiler": ""} | changes
        new = json.dumps(stamp, separators=(",", ":")).replace(":", ": ", 1).encode()
        assert len(new) <= len(old)
        library.write_bytes(image.replace(old, new.ljust(len(old))))


def truncate(library, fraction):
    os.truncate(library, int(library.stat().st_size * fraction))


def compile_library(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-o", path, "-xc++", "-", "-xnone"]
    subprocess.run([*command, *flags], input=source, text=True, check=True)
    return path


def fake_driver(folder, version):
    """Returns the environment in which a driver reports `version` and one sm_86 GPU."""
    compile_library(folder / "libcuda.so.1", FAKE_DRIVER, f"-DVERSION={version}")
    return {"LD_LIBRARY_PATH": str(folder)}


def run_python(site, *arguments, **environment):
    """Runs Python with the packages under `site` ahead of the installed ones."""
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"PYTHONPATH": path} | environment,
        cwd=site,
        capture_output=True,
        text=True,
        timeout=1200,
    )
