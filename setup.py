from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

ALIASES = Path("python/aliases")


class BuildWithAliases(build_py):
    """Ships the aliases in a folder of their own, which a .pth file puts on the path. They
    therefore overwrite no file of the real packages."""

    def run(self) -> None:
        super().run()
        if self.editable_mode:
            wheel_root = self.get_finalized_command("install").install_lib
            folder = ALIASES.resolve()
        else:
            wheel_root = self.build_lib
            folder = Path("fastsparse_aliases")
            for source in [*ALIASES.rglob("*.py"), *ALIASES.rglob("py.typed")]:
                target = wheel_root / folder / source.relative_to(ALIASES)
                target.parent.mkdir(parents=True, exist_ok=True)
                self.copy_file(source, target)
        Path(wheel_root, "fastsparse_aliases.pth").write_text(f"{folder}\n")


setup(
    cmake_source_dir=".",
    cmdclass={"build_py": BuildWithAliases},
    package_dir={"": "python"},
    packages=find_packages("python", include=["fastsparse*"]),
    package_data={"": ["py.typed", "*.pyi"]},
    # What an in-place build left in python/ must not travel into a wheel.
    include_package_data=False,
)
