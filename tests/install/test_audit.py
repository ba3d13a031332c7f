"""What the binaries import, export and remember of the machine that built them."""

import re
import subprocess
from pathlib import Path

import pytest
from broken import PACKAGE, ROOT, linux_only

pytestmark = [
    linux_only,
    pytest.mark.parametrize("binary", sorted(PACKAGE.glob("_native/*.so")), ids=lambda p: p.name),
]

SYSTEM_SYMBOL = re.compile(r".*@(GLIBC|GLIBCXX|CXXABI|GCC)_.*")
SYSTEM_LIBRARY = re.compile(r"(lib(c|dl|m|rt|pthread|gcc_s|stdc\+\+)|ld-linux[\w-]*)\.so\.\d")


def is_python_module(binary):
    return binary.name.startswith("_build_info")


def symbols(binary, selection):
    table = subprocess.check_output(["nm", "--dynamic", selection, binary], text=True)
    return [line.split()[-2:] for line in table.splitlines()]


def dynamic_entries(binary, tag):
    section = subprocess.check_output(["readelf", "--dynamic", binary], text=True)
    return re.findall(rf"\((?:{tag})\).*\[(.*)\]", section)


def test_imports_only_stable_symbols(binary):
    # A weak C++ reference would bind to libtorch too; the weak C ones are the toolchain's hooks.
    imports = [n for kind, n in symbols(binary, "-u") if kind == "U" or n.startswith("_Z")]
    foreign = [name for name in imports if not SYSTEM_SYMBOL.fullmatch(name)]
    stable = ("Py", "_Py") if is_python_module(binary) else ("aoti_torch_", "torch_")
    assert foreign
    assert [name for name in foreign if not name.startswith(stable)] == []


def test_exports_only_entry_points(binary):
    exports = [name for _, name in symbols(binary, "--defined-only")]
    prefix = "PyInit_" if is_python_module(binary) else "fastsparse_"
    assert exports
    assert [name for name in exports if not name.startswith(prefix)] == []


def test_needs_only_libtorch_and_the_system(binary):
    needed = {n for n in dynamic_entries(binary, "NEEDED") if not SYSTEM_LIBRARY.fullmatch(n)}
    assert needed <= (set() if is_python_module(binary) else {"libtorch.so", "libtorch_cpu.so"})


def test_holds_no_path_of_the_build_machine(binary):
    search_path = [
        p for entry in dynamic_entries(binary, "RPATH|RUNPATH") for p in entry.split(":")
    ]
    assert [path for path in search_path if not path.startswith("$ORIGIN")] == []

    image = binary.read_bytes()
    assert re.findall(rb"(?:site-packages|%b)/[ -~]*" % re.escape(bytes(ROOT)), image) == []
    sources = re.findall(rb"(?<![\w./-])(/\w+)(/[\w./+-]+\.(?:h|hpp|cpp|cuh|cu))\b", image)
    assert [top + rest for top, rest in sources if Path(top.decode()).is_dir()] == []
