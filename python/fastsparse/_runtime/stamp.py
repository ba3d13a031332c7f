"""Reads a binary's build stamp without loading it: loading the wrong one can kill the process."""

import json
import mmap
import struct
from pathlib import Path
from typing import TypedDict

REINSTALL = "pip install --force-reinstall --no-deps --no-cache-dir ."

_STAMP_START = b'{"fastsparse": '
_ELF_MAGIC = b"\x7fELF"
_MACH_O_MAGIC = b"\xcf\xfa\xed\xfe"
_MACH_O_SEGMENT = 0x19


class Stamp(TypedDict):
    fastsparse: str
    sources: str
    torch: str
    oldest_torch: str
    cxx11_abi: bool | None
    compiler: str
    cuda: str | None
    cuda_architectures: list[str]


class UnusableBuildError(ImportError):
    """A native library cannot be used here. The message gives the cause, then the fix."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause}\nFix: {fix}" if fix else cause)


def rebuild(environment: str = "") -> str:
    """The advice to build again, with `environment` set for the command."""
    return f"in the fastsparse source folder, run `{f'{environment} {REINSTALL}'.strip()}`"


def read_stamp(path: Path) -> Stamp:
    """Returns the stamp of the binary at `path`, having checked that the file is whole."""
    if not path.is_file():
        raise UnusableBuildError(f"fastsparse's native library is missing: {path}", rebuild())
    size = path.stat().st_size
    truncated = UnusableBuildError(
        f"fastsparse's native library is truncated: {path} ends after {size} bytes.",
        f"check that the disk is not full, then {rebuild()}",
    )
    if size < len(_ELF_MAGIC):
        raise truncated

    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        try:
            if _declared_size(image) > size:
                raise truncated
            start = image.find(_STAMP_START)
            return json.loads(image[start : image.find(b"\0", start)])
        except struct.error:
            raise truncated from None
        except ValueError:
            raise UnusableBuildError(
                f"fastsparse's native library has no build stamp: {path}", rebuild()
            ) from None


def _declared_size(image: mmap.mmap) -> int:
    if image[:4] == _ELF_MAGIC:
        return _elf_size(image)
    if image[:4] == _MACH_O_MAGIC:
        return _mach_o_size(image)
    raise ValueError("not a shared library")


def _elf_size(image: mmap.mmap) -> int:
    segments, sections = struct.unpack_from("<QQ", image, 32)
    segment_size, num_segments, section_size, num_sections = struct.unpack_from("<4H", image, 54)
    end = sections + num_sections * section_size
    # Tools that repair wheels append segments after the section table.
    for index in range(num_segments):
        offset, length = struct.unpack_from("<8xQ16xQ", image, segments + index * segment_size)
        end = max(end, offset + length)
    return end


def _mach_o_size(image: mmap.mmap) -> int:
    (num_commands,) = struct.unpack_from("<I", image, 16)
    position = end = 32
    for _ in range(num_commands):
        kind, command_size = struct.unpack_from("<II", image, position)
        if kind == _MACH_O_SEGMENT:
            offset, length = struct.unpack_from("<QQ", image, position + 40)
            end = max(end, offset + length)
        position += command_size
    return end
