"""Runs clang-tidy on the project's own sources, once each however often a build compiles them."""

import argparse
import functools
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def own_commands(build_dirs: list[Path]) -> dict[str, dict[str, str]]:
    commands = {}
    for build_dir in build_dirs:
        for entry in json.loads((build_dir / "compile_commands.json").read_text()):
            generated = Path(entry["file"]).is_relative_to(build_dir.resolve())
            # clang cannot parse nvcc's commands; the simulation's build covers those sources.
            if not generated and "nvcc " not in entry["command"]:
                commands[entry["file"]] = entry
    return commands


@functools.cache
def gcc_headers() -> str:
    """The sanitizers' headers are here, and the clang-tidy wheel has none."""
    return subprocess.check_output(["c++", "-print-file-name=include"], text=True).strip()


def is_clean(source: str, database: str) -> bool:
    command = [
        "clang-tidy",
        "--quiet",
        f"--extra-arg=-idirafter{gcc_headers()}",
        "-p",
        database,
        source,
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        print(result.stdout, result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_dirs", nargs="+", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", default="", help="lint the files whose path contains this")
    args = parser.parse_args()

    commands = own_commands(args.build_dirs)
    sources = [source for source in commands if args.only in source]
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(args.jobs) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))
        clean = sum(pool.map(lambda source: is_clean(source, database), sources))
    print(f"clang-tidy: {clean} of {len(sources)} files are clean")
    return 0 if sources and clean == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
