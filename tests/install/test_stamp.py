"""Builds that cannot run at all: the import refuses them before loading anything."""

import json
import struct

import pytest
import torch
from broken import CPU_LIBRARY, PACKAGE, copy_package, linux_only, restamp, run_python, truncate

import fastsparse
from fastsparse._runtime.compatibility import check_torch
from fastsparse._runtime.stamp import REINSTALL, read_stamp


def import_error(site, code="import fastsparse"):
    result = run_python(site, "-c", code)
    assert result.returncode == 1, result.stderr
    assert result.stderr.count("Traceback") == 1
    cause, fix = result.stderr.partition("UnusableBuildError: ")[2].splitlines()
    assert fix.startswith("Fix: ")
    return cause, fix


def test_build_info_is_the_stamp_of_the_loaded_library():
    info = fastsparse.build_info()
    assert info == read_stamp(PACKAGE / "_native" / CPU_LIBRARY)
    assert list(info) == [
        *("fastsparse", "sources", "torch", "oldest_torch"),
        *("cxx11_abi", "compiler", "cuda", "cuda_architectures"),
    ]
    assert info["fastsparse"] == fastsparse.__version__
    assert info["oldest_torch"] == "2.10"
    assert bool(info["cuda"]) == bool(info["cuda_architectures"])


def test_torch_too_old(tmp_path):
    restamp(copy_package(tmp_path) / CPU_LIBRARY, oldest_torch="2.100")
    assert import_error(tmp_path) == (
        f"fastsparse needs PyTorch 2.100 or newer, but this is PyTorch {torch.__version__}.",
        'Fix: pip install --upgrade "torch>=2.100"',
    )


@pytest.mark.parametrize("version", ["2.10.0", "2.10.0a0+git1a2b", "2.11.0.dev20260101", "3.0"])
def test_torch_new_enough(version):
    check_torch(fastsparse.build_info(), version, cxx11_abi=True)


@pytest.mark.parametrize("version", ["2.9.1+cu128", "2.2.0", "1.13.1"])
def test_versions_compare_as_numbers(version):
    with pytest.raises(ImportError, match=r"needs PyTorch 2\.10"):
        check_torch(fastsparse.build_info(), version, cxx11_abi=True)


@pytest.mark.slow
def test_other_cxx_abi(tmp_path):
    restamp(copy_package(tmp_path) / CPU_LIBRARY, cxx11_abi=False)
    cause, fix = import_error(tmp_path)
    assert "fastsparse was built with _GLIBCXX_USE_CXX11_ABI=0" in cause
    assert f"PyTorch {torch.__version__} with _GLIBCXX_USE_CXX11_ABI=1" in cause
    assert f"CXXFLAGS=-D_GLIBCXX_USE_CXX11_ABI=1 {REINSTALL}" in fix


@pytest.mark.slow
def test_library_of_another_version(tmp_path):
    restamp(copy_package(tmp_path) / CPU_LIBRARY, fastsparse="0.0.1")
    cause, _ = import_error(tmp_path)
    assert "left from another build" in cause
    assert f"version 0.0.1, and the package is {fastsparse.__version__}" in cause


@pytest.mark.slow
def test_module_of_another_build(tmp_path):
    restamp(*copy_package(tmp_path).glob("_build_info*.so"), sources="old")
    cause, _ = import_error(tmp_path, "import fastsparse; fastsparse.build_info()")
    assert "left from another build: sources is old in it" in cause


@pytest.mark.slow
def test_truncated_library(tmp_path):
    truncate(copy_package(tmp_path) / CPU_LIBRARY, 0.5)
    cause, fix = import_error(tmp_path)
    assert "is truncated" in cause
    assert REINSTALL in fix


@linux_only
@pytest.mark.slow
def test_library_that_the_system_refuses(tmp_path):
    library = copy_package(tmp_path) / CPU_LIBRARY
    library.write_bytes(library.read_bytes().replace(b"libstdc++.so.6", b"libstdc++.so.9"))
    cause, _ = import_error(tmp_path)
    assert "could not load" in cause
    assert "libstdc++.so.9" in cause


def mach_o_image():
    stamp = json.dumps(fastsparse.build_info()).encode().ljust(5000, b"\0")
    header = struct.pack("<4s12xI12x", b"\xcf\xfa\xed\xfe", 1)
    segment = struct.pack("<II32xQQ16x", 0x19, 72, 104, len(stamp))
    return header + segment + stamp


@pytest.mark.parametrize("kind", ["native", "mach-o"])
@pytest.mark.parametrize("length", [0, 3, 20, 70, 4096, -1])
def test_every_truncation_is_seen(tmp_path, kind, length):
    native = (PACKAGE / "_native" / CPU_LIBRARY).read_bytes()
    image = native if kind == "native" else mach_o_image()
    library = tmp_path / "library.so"
    library.write_bytes(image)
    assert read_stamp(library) == fastsparse.build_info()
    library.write_bytes(image[:length])
    with pytest.raises(ImportError, match="is truncated"):
        read_stamp(library)


def test_missing_library(tmp_path):
    with pytest.raises(ImportError, match="is missing"):
        read_stamp(tmp_path / CPU_LIBRARY)


@pytest.mark.parametrize("content", ["text", "library"])
def test_file_without_a_stamp(tmp_path, content):
    image = (PACKAGE / "_native" / CPU_LIBRARY).read_bytes().replace(b'{"fast', b'{"slow')
    (tmp_path / CPU_LIBRARY).write_bytes(image if content == "library" else b"version 1\n")
    with pytest.raises(ImportError, match="has no build stamp"):
        read_stamp(tmp_path / CPU_LIBRARY)
