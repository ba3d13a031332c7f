from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

ALIASES = Path("python/aliases")
OPTIONAL_ALIASES = Path("python/optional_aliases")


class BuildWithAliases(build_py):
    """Ships torch_sparse and torch_scatter in a folder of their own, which a .pth file puts on the
    path. They therefore overwrite no file of the real packages. The optional aliases get another
    folder, which stays off the path."""

    def run(self) -> None:
        super().run()
        if self.editable_mode:
            wheel_root = self.get_finalized_command("install").install_lib
            folder = ALIASES.resolve()
        else:
            wheel_root = self.build_lib
            folder = Path("fastsparse_aliases")
            self.copy_sources(ALIASES, wheel_root / folder)
            self.copy_sources(OPTIONAL_ALIASES, Path(wheel_root, "fastsparse_optional_aliases"))
        Path(wheel_root, "fastsparse_aliases.pth").write_text(f"{folder}\n")

    def copy_sources(self, source_folder: Path, target_folder: Path) -> None:
        for source in [*source_folder.rglob("*.py"), *source_folder.rglob("py.typed")]:
            target = target_folder / source.relative_to(source_folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            self.copy_file(source, target)


setup(
    cmake_source_dir=".",
    cmdclass={"build_py": BuildWithAliases},
    package_dir={"": "python"},
    packages=find_packages("python", include=["fastsparse*"]),
    package_data={"": ["py.typed", "*.pyi"]},
    # What an in-place build left in python/ must not travel into a wheel.
    include_package_data=False,
)
