"""Writes a folder of results into the tables of the README and docs/performance.md, and draws
docs/headline.png.

The latest result of a case counts. A row without results stays, with the machine that it states.
"""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...harness.results import read
from . import markdown, picture
from .contents import HEADLINE, TABLES

_PAGES = "README.md", "docs/performance.md"
_PICTURE = "docs/headline.png"
_ALT_TEXT = "Time and peak memory of each model in PyTorch, torch.compile and fastsparse"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, help="a folder that was the --output of other commands")
    add("--repository", type=Path, default=Path(__file__).parents[3], help="default: this one")


def run(options: Namespace) -> None:
    results = read(options.results)
    if not results:
        raise SystemExit(f"there are no results (.jsonl files) in {options.results}")
    if faults := [case.title for case in results if case.is_fault]:
        raise SystemExit("nothing is written, as fastsparse failed in " + "; ".join(faults))

    picture_path = options.repository / _PICTURE
    if models := [case for case in results if HEADLINE.row_of(case)]:
        picture.draw(models, picture_path)
        print(f"{_PICTURE}: drawn")
    rows = {name: table.rows(results) for name, table in TABLES.items()}
    for page in _PAGES:
        path = options.repository / page
        text = path.read_text(encoding="utf-8")
        for name, block in markdown.blocks(text).items():
            if name not in TABLES:
                raise SystemExit(f"{page} asks for a table {name!r}, but there is none")
            if not rows[name]:
                continue
            kept = [row for row in markdown.parse(block) if row.cells[0] not in rows[name]]
            block = markdown.render([*rows[name].values(), *kept])
            if TABLES[name] is HEADLINE:
                link = Path(os.path.relpath(picture_path, path.parent)).as_posix()
                block = f"![{_ALT_TEXT}]({link})\n\n{block}"
            text = markdown.with_block(text, name, block)
            print(f"{page}, {name}: {len(rows[name])} rows written, {len(kept)} kept")
        path.write_text(text, encoding="utf-8")
