"""Reads and writes what stands between `<!-- table: NAME -->` and `<!-- end -->`.

That is one table for each machine, with a caption under it that names the machine.
"""

import itertools
import re
from collections import defaultdict
from typing import NamedTuple

_BLOCK = re.compile(r"<!-- table: (\S+) -->(.*?)<!-- end -->", re.DOTALL)
_NUMBER = re.compile(r"[\d,.]*x?")


class Row(NamedTuple):
    headings: tuple[str, ...]
    cells: tuple[str, ...]
    caption: str


def blocks(text: str) -> dict[str, str]:
    return dict(_BLOCK.findall(text))


def with_block(text: str, name: str, block: str) -> str:
    new = f"<!-- table: {name} -->\n\n{block}\n\n<!-- end -->"
    return _BLOCK.sub(lambda old: new if old[1] == name else old[0], text)


def _cells(line: str) -> tuple[str, ...]:
    return tuple(cell.strip() for cell in line.split("|")[1:-1])


def parse(block: str) -> list[Row]:
    rows = []
    for table, caption in itertools.pairwise([*block.strip().split("\n\n"), ""]):
        if table.startswith("|"):
            headings, _, *body = map(_cells, table.splitlines())
            rows += [Row(headings, cells, caption) for cells in body]
    return rows


def render(rows: list[Row]) -> str:
    bodies = defaultdict(list)
    for row in rows:
        bodies[row.headings, row.caption].append(row.cells)
    paragraphs = []
    for (headings, caption), body in bodies.items():
        are_numbers = (all(map(_NUMBER.fullmatch, column)) for column in zip(*body, strict=True))
        lines = [f"| {' | '.join(cells)} |" for cells in (headings, *body)]
        lines.insert(1, "|" + "".join("--:|" if each else "---|" for each in are_numbers))
        paragraphs += ["\n".join(lines), caption]
    return "\n\n".join(paragraphs)
