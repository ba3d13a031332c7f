"""Distributions with the names of the packages that fastsparse replaces, for installers to see.

They hold no code of ours that could go stale: the aliases stay a part of fastsparse.
"""

import base64
import hashlib
import importlib.metadata
import shutil
import sysconfig
import zipfile
from collections.abc import Iterable
from pathlib import Path

VERSIONS = {
    "torch_scatter": "2.1.2",
    "torch_sparse": "0.6.18",
    "torch_cluster": "1.6.3",
    "torch_spline_conv": "1.2.2",
    "pyg_lib": "0.8.0",
}
# A local version meets `==2.1.2`, and outranks the index's 2.1.2. One that starts with a number
# also outranks PyG's builds, such as 2.1.2+pt28cu128.
_MARK = "+1.fastsparse"
# The aliases that cannot be imported without their stand-in.
_OPTIONAL = ("torch_cluster", "torch_spline_conv")

_METADATA = """\
Metadata-Version: 2.1
Name: {name}
Version: {version}
Summary: Not the original {name}: a stand-in that says fastsparse provides it
License: MIT

This distribution was made by `python -m fastsparse stand-ins`, so that requirements
of {name} count as met. It holds none of the original's code, and does not come from
its authors. `import {name}` works only if fastsparse-torch is installed too.
"""
_WHEEL = "Wheel-Version: 1.0\nGenerator: fastsparse\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_MODULE = '''\
"""A stand-in, which lets fastsparse's alias be imported."""

from _fastsparse_aliases import serve_optional

serve_optional(__name__)
'''


class OriginalInstalledError(Exception):
    """An original is in the way. Nothing has been changed."""


def _files(name: str, is_installed: bool) -> dict[str, bytes]:
    version = VERSIONS[name] + _MARK
    info = f"{name}-{version}.dist-info"
    texts = {f"{name}.py": _MODULE} if name in _OPTIONAL else {}
    texts |= {
        f"{info}/METADATA": _METADATA.format(name=name, version=version),
        f"{info}/WHEEL": _WHEEL,
    }
    if is_installed:
        texts[f"{info}/INSTALLER"] = "fastsparse\n"
    files = {path: text.encode() for path, text in texts.items()}
    record = [f"{path},sha256={_digest(data)},{len(data)}\n" for path, data in files.items()]
    return files | {f"{info}/RECORD": "".join([*record, f"{info}/RECORD,,\n"]).encode()}


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def write_wheels(names: Iterable[str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        with zipfile.ZipFile(
            folder / f"{name}-{VERSIONS[name]}{_MARK}-py3-none-any.whl", "w"
        ) as wheel:
            for path, data in _files(name, is_installed=False).items():
                wheel.writestr(zipfile.ZipInfo(path), data)  # undated, so lock files' hashes hold


def install(names: Iterable[str], replace: bool) -> None:
    """Into this interpreter's site-packages, which need not hold pip."""
    site = Path(sysconfig.get_path("purelib")).resolve()
    present = {name: list(importlib.metadata.distributions(name=name)) for name in names}
    for name, distributions in present.items():
        for each in distributions:
            if not each.version.endswith("fastsparse"):
                _require_replaceable(name, each, site, replace)
    for name, distributions in present.items():
        for each in distributions:
            if _home_of(each) == site:
                _remove(name, each, site)
        for path, data in _files(name, is_installed=True).items():
            (site / path).parent.mkdir(exist_ok=True)
            (site / path).write_bytes(data)


def _home_of(distribution: importlib.metadata.Distribution) -> Path:
    return Path(str(distribution.locate_file(""))).resolve()


def _require_replaceable(
    name: str, original: importlib.metadata.Distribution, site: Path, replace: bool
) -> None:
    found = f"the original {name} {original.version} is installed in {_home_of(original)}"
    installer = (original.read_text("INSTALLER") or "").strip()
    if _home_of(original) != site or not original.read_text("RECORD") or installer == "conda":
        raise OriginalInstalledError(
            f"{found}. Remove it with the tool that installed it, or name only the other packages"
        )
    if not replace:
        raise OriginalInstalledError(f"{found}. Pass --replace, or name only the other packages")


def _remove(name: str, distribution: importlib.metadata.Distribution, site: Path) -> None:
    paths = [(site / file).resolve() for file in distribution.files or []]
    paths = [path for path in paths if path.is_relative_to(site)]
    for path in paths:
        path.unlink(missing_ok=True)
    # What is left in its own folders is bytecode. Folders that it shares, such as `test`, stay.
    for top in {path.relative_to(site).parts[0] for path in paths}:
        if (top == name or top.endswith(".dist-info")) and (site / top).is_dir():
            shutil.rmtree(site / top)
