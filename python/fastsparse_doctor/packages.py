"""The packages that the doctor looks at, and how each is repaired."""

import importlib.metadata
import importlib.util
import sys
from pathlib import Path

EXTENSIONS = (
    "torch_sparse",
    "torch_scatter",
    "torch_cluster",
    "torch_spline_conv",
    "pyg_lib",
    "torchvision",
    "torchtext",
    "torch_xla",
)
# A working original of the others is no problem: it was asked for, or has more to offer.
ALIASED = ("torch_sparse", "torch_scatter")
STAND_IN_MARK = "fastsparse"
WATCHED = ("torch", "fastsparse", *EXTENSIONS)


def search_path() -> list[Path]:
    return list(dict.fromkeys(Path(entry).resolve() for entry in sys.path))


def real_copies(package: str) -> list[Path]:
    """Each copy of `package` on the path, but for fastsparse's alias of it."""
    folders = [folder / package for folder in search_path()]
    return [path for path in folders if (path / "__init__.py").is_file() and not is_alias(path)]


def locate(package: str) -> Path | None:
    """The folder or module that `import package` would read, found without importing it."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        return None
    folder = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
    # An alias steps aside for the real package, wherever on the path that is.
    return next(iter(real_copies(package)), folder) if is_alias(folder) else folder


def is_alias(path: Path) -> bool:
    """For a package's folder, or the module of a stand-in."""
    source = path / "__init__.py" if path.is_dir() else path
    return source.is_file() and b"from _fastsparse_aliases import" in source.read_bytes()


def has_stand_in(package: str) -> bool:
    return (recorded_version(package) or "").endswith(STAND_IN_MARK)


def distribution_of(package: str) -> str:
    return "fastsparse_torch" if package == "fastsparse" else package


def recorded_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(distribution_of(package))
    except importlib.metadata.PackageNotFoundError:
        return None


def reinstall(package: str, torch_version: str | None = None) -> str:
    """How to get a copy of `package` that suits the running PyTorch."""
    release = (torch_version or "").partition("+")[0]
    torch = f"PyTorch {torch_version}" if torch_version else "your PyTorch"
    keep_torch = f' "torch=={release}"' if release else ""
    match package:
        case "torch":
            return "run `pip install --force-reinstall torch`"
        case "fastsparse":
            return (
                "in the fastsparse source folder, run "
                "`pip install --force-reinstall --no-deps --no-cache-dir .`"
            )
        case "torch_sparse" | "torch_scatter" | "pyg_lib":
            return f"run `pip uninstall {package}`; fastsparse then provides `import {package}`"
        case "torch_cluster" | "torch_spline_conv":
            return (
                f"run `pip uninstall {package}`. If a program imports it, "
                f"`python -m fastsparse stand-ins {package}` then provides that"
            )
        case "torch_geometric":
            return 'run `pip install --upgrade "torch-geometric>=2.8"`'
        case "torchvision":
            return (
                f"run `pip uninstall torchvision`, then `pip install torchvision{keep_torch}` "
                "with the package index that PyTorch came from"
            )
        case "torchtext":
            return "run `pip uninstall torchtext`; its last release, 0.18, is for PyTorch 2.3"
        case _:
            return f"install the {package} release with the same version number as {torch}"
