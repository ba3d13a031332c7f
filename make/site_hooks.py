"""MkDocs hooks that add the pages at the top of the repository to the site."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

REPOSITORY = Path(__file__).parents[1]


def on_files(files: Any, config: Any) -> None:
    for name in "README.md", "CHANGELOG.md", "LICENSE":
        text = (REPOSITORY / name).read_text(encoding="utf-8")
        files.append(File.generated(config, name, content=text.replace("](docs/", "](")))


def on_page_markdown(markdown: str, **_: Any) -> str:
    return markdown.replace("](../", "](")
