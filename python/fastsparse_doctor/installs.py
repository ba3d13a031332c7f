"""Problems that show in the files alone: duplicates, leftovers and hidden aliases."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from .packages import (
    ALIASED,
    STAND_IN_MARK,
    WATCHED,
    distribution_of,
    is_alias,
    locate,
    real_copies,
    reinstall,
    search_path,
)
from .report import Finding


def check_installs() -> Iterator[Finding]:
    entries = sorted(entry for folder in search_path() for entry in folder.glob("*"))
    for package in WATCHED:
        copies = real_copies(package)
        records = [entry for entry in entries if _is_record_of(entry, package)]
        yield from _check_leftovers(package, entries)
        yield from _check_records(package, records)
        if len(copies) > 1:
            yield Finding(
                "duplicate-install",
                package,
                f"{package} is installed {len(copies)} times, and {copies[0]} hides "
                f"{', '.join(map(str, copies[1:]))}. An upgrade changes only one of them.",
                "uninstall each copy that you do not want, with the tool that installed it",
            )
        if copies and package in ALIASED:
            yield Finding(
                "hidden-alias",
                package,
                f"The real {package} at {copies[0]} hides fastsparse's alias, so "
                f"`import {package}` and PyG do not use fastsparse.",
                reinstall(package),
            )


def _check_leftovers(package: str, entries: list[Path]) -> Iterator[Finding]:
    leftovers = [entry for entry in entries if _is_renamed_copy_of(entry, package)]
    if leftovers:
        yield Finding(
            "half-removed-install",
            package,
            f"pip was interrupted while removing {package}, and left "
            f"{', '.join(entry.name for entry in leftovers)} behind.",
            f"run `rm -r {shlex.join(map(str, leftovers))}`. If {package} then fails to import, "
            f"{reinstall(package)}",
        )


def _check_records(package: str, records: list[Path]) -> Iterator[Finding]:
    for folder in dict.fromkeys(record.parent for record in records):
        names = [record.name for record in records if record.parent == folder]
        if len(names) > 1:
            yield Finding(
                "duplicate-install",
                package,
                f"{folder} holds {' and '.join(names)}: one version was installed over another, so "
                "their files are mixed.",
                f"repeat `pip uninstall {distribution_of(package)}` until it finds nothing, then "
                "install the version you want",
            )
    found = locate(package)
    is_stand_in = records and records[0].stem.endswith(STAND_IN_MARK)
    if records and (found is None or (is_alias(found) and not is_stand_in)):
        yield Finding(
            "half-removed-install",
            package,
            f"{records[0]} says that {package} is installed, but the package's files are gone.",
            f"run `rm -r {shlex.quote(str(records[0]))}`, then install it again if you need it",
        )


def _is_record_of(entry: Path, package: str) -> bool:
    return entry.suffix == ".dist-info" and entry.name.split("-")[0] == distribution_of(package)


def _is_renamed_copy_of(entry: Path, package: str) -> bool:
    """Before removing a folder, pip overwrites the start of its name: `~orch`, then `~-rch`."""
    renamed = re.match(r"(~[-~.=%\d]*)([a-z_]+)", entry.name)
    if renamed is None:
        return False
    return renamed[2] in {name[len(renamed[1]) :] for name in (package, distribution_of(package))}
