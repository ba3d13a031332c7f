"""Runs clang-tidy on the project's own sources, once each however often a build compiles them."""

import argparse
import functools
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE_FOLDERS = [".", "csrc", "csrc/api", "tests/cpp", "tests/sim", "tests/sim/include"]
PRECOMPILED_HEADER = re.compile(r'(-Xclang )?-include(-pch)? (-Xclang )?("[^"]*|\S*)/cmake_pch\S*')

# Other projects' headers take longer to parse than ours to check, so they are parsed once, as a
# Clang module. A source gets the first module whose sign is in its text or that of its headers.
STANDARD_HEADERS = (
    "algorithm array atomic bit cmath cstddef cstdint cstring functional limits memory mutex "
    "numeric optional span stdexcept string tuple type_traits utility variant vector"
)
MODULES = {
    "googletest": ("#include <g", ["gmock/gmock.h", "gtest/gtest.h"]),
    "libtorch": (
        "#include <torch/",
        [f"torch/csrc/stable/{name}.h" for name in ("library", "ops", "tensor")],
    ),
    "standard": ("", []),
}


def own_commands(build_dir: Path) -> dict[Path, dict[str, str]]:
    commands = {}
    for entry in json.loads((build_dir / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        # clang cannot parse nvcc's commands; the simulation's build covers those sources.
        if not source.is_relative_to(build_dir.resolve()) and "nvcc " not in entry["command"]:
            command = PRECOMPILED_HEADER.sub("", entry["command"])  # which is another compiler's
            commands[source] = entry | {"command": command}
    return commands


def changed_files(branch: str) -> set[Path]:
    """What was edited or added since the work left `branch`, committed or not."""
    edited = ["diff", "--name-only", "--merge-base", branch]
    added = ["ls-files", "--others", "--exclude-standard"]
    listings = (subprocess.check_output(["git", *each], text=True) for each in (edited, added))
    return {ROOT / name for listing in listings for name in listing.splitlines()}


@functools.cache
def with_includes(file: Path) -> frozenset[Path]:
    """The file, and the project's headers that it reaches."""
    names = re.findall(r'^#include ["<](.+)[">]', file.read_text(), re.MULTILINE)
    folders = [file.parent, *(ROOT / folder for folder in INCLUDE_FOLDERS)]
    headers = [folder / name for name in names for folder in folders if (folder / name).is_file()]
    return frozenset([file]).union(*map(with_includes, headers))


def covering(files: set[Path], sources: list[Path]) -> list[Path]:
    """The sources among the files, and one more for each header that those do not reach."""
    chosen = [source for source in sources if source in files]
    for source in sources:
        if files.difference(*map(with_includes, chosen)) & with_includes(source):
            chosen.append(source)
    return chosen


@functools.cache
def gcc_headers() -> str:
    """The sanitizers' headers are here, and the clang-tidy wheel has none."""
    return subprocess.check_output(["c++", "-print-file-name=include"], text=True).strip()


def write_modules(folder: Path) -> None:
    for name, (_, headers) in MODULES.items():
        includes = (f"#include <{header}>\n" for header in STANDARD_HEADERS.split() + headers)
        (folder / f"{name}.h").write_text("".join(includes))
        (folder / f"{name}.modulemap").write_text(
            f'module {name} [system] {{ header "{name}.h" export * }}'
        )


def module_flags(source: Path, folder: Path) -> list[str]:
    text = "".join(file.read_text() for file in with_includes(source))
    name = next(name for name, (sign, _) in MODULES.items() if sign in text)
    if "#define USE_CUDA" in text:  # which changes what torch's headers declare
        name = "standard"
    return [
        "-fmodules",
        "-fno-implicit-module-maps",
        f"-fmodules-cache-path={folder}",
        f"-fmodule-map-file={folder / name}.modulemap",
        f"-include{folder / name}.h",
    ]


def is_clean(source: Path, folder: Path) -> bool:
    flags = [f"-idirafter{gcc_headers()}", *module_flags(source, folder)]
    command = ["clang-tidy", "--quiet", *(f"--extra-arg={flag}" for flag in flags)]
    command += ["-p", str(folder), str(source)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        print(result.stdout, result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_dir", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", default="", help="lint the files whose path contains this")
    parser.add_argument("--since", metavar="BRANCH", help="lint what differs from this branch")
    args = parser.parse_args()

    commands = own_commands(args.build_dir)
    sources = [source for source in commands if args.only in str(source)]
    if not sources:
        parser.error(f"no source's path contains {args.only!r}")
    if args.since:
        sources = covering(changed_files(args.since), sources)
    entries = [commands[source] for source in sources]
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(args.jobs) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(entries))
        write_modules(Path(database))
        clean = sum(pool.map(lambda source: is_clean(source, Path(database)), sources))
    print(f"clang-tidy: {clean} of {len(sources)} files are clean")
    return 0 if clean == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
