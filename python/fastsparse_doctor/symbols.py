"""Reads C++ symbol names."""

import ctypes
import sys


def demangle(symbol: str) -> str:
    """Returns the symbol as C++ source spells it, or unchanged if it is not a C++ name."""
    if not symbol.startswith("_Z"):
        return symbol
    runtime = ctypes.CDLL("libc++abi.dylib" if sys.platform == "darwin" else "libstdc++.so.6")
    function = runtime["__cxa_demangle"]
    function.restype = ctypes.c_char_p
    name = function(symbol.encode(), None, None, None)
    return name.decode() if name else symbol


def uses_cxx11_abi(name: str) -> bool | None:
    """Which libstdc++ ABI a demangled name belongs to. Only strings and lists show it."""
    if "__cxx11" in name or "abi:cxx11" in name:
        return True
    if any(old in name for old in ("std::string", "std::basic_string<", "std::list<")):
        return False
    return None
