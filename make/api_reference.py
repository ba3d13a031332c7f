"""Writes docs/api.md from the docstrings of the package.

It reads the source and imports none of it, so it needs no build. A section shows the docstrings of
its modules without their first line, and the public names that those modules define.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
PACKAGE = REPOSITORY / "python/fastsparse"
HEAD = "<!-- Generated from the docstrings by `make docs`. Edit those, not this file. -->"
SECTIONS = {
    "Fusion": "_pyg _fuse/report",
    "Matrices": "tensor module storage",
    "Functions of a matrix": "_api/functions",
    "Functions of an index and values": "_api/coo",
    "Scatters and segments": "_scatter _scatter/scatter _scatter/composite _scatter/sorted_index "
    "_scatter/segment",
    "Attention and edge features": "_api/attention _api/aggregate _api/sorted_edges",
    "Points": "_points _points/neighbors _points/periodic _api/point_matrices _points/clouds",
    "Splines": "_points/splines _points/splines/conv _points/splines/basis "
    "_points/splines/weighting",
    "Sampling": "_sparse/sampling _api/edge_lists _replaces/samplers _replaces/pyg_samplers",
    "Sharded matrices": "distributed distributed/_sharded distributed/_split",
    "Errors and builds": "_runtime/errors _runtime/faults _runtime/loader",
    "Operators": "_ops",
}

Definition = ast.FunctionDef | ast.ClassDef


def parse(module: Path) -> ast.Module:
    file = module / "__init__.py" if module.is_dir() else module.with_suffix(".py")
    return ast.parse(file.read_text(encoding="utf-8"))


def definitions(body: list[ast.stmt]) -> dict[str, Definition]:
    """Of overloads, the last is the one with the docstring."""
    return {node.name: node for node in body if isinstance(node, Definition)}


def exports(package: Path) -> Iterator[tuple[Path, str]]:
    """The names that a package imports from its modules, each with the module that defines it."""
    for node in parse(package).body:
        if isinstance(node, ast.ImportFrom) and node.level == 1 and node.module:
            module = package.joinpath(*node.module.split("."))
            homes = {name: home for home, name in exports(module)} if module.is_dir() else {}
            yield from ((homes.get(each.name, module), each.name) for each in node.names)


def markdown(docstring: str, level: int) -> Iterator[str]:
    """Its paragraphs, with examples in fences and underlined titles as headings of that level."""
    for paragraph in filter(None, docstring.split("\n\n")):
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```"
        else:
            yield re.sub(r"\A(.*)\n-{3,}\Z", "#" * level + r" \1", paragraph)


def introduction(module: Path) -> Iterator[str]:
    return markdown((ast.get_docstring(parse(module)) or "").partition("\n\n")[2], 3)


def signature(node: Definition) -> str:
    """Without annotations, as the docstrings give shapes. A property or an exception has none."""
    if isinstance(node, ast.ClassDef):
        constructor = definitions(node.body).get("__init__")
        return signature(constructor) if constructor else ""
    if "property" in map(ast.unparse, node.decorator_list):
        return ""
    for each in ast.walk(node.args):
        if isinstance(each, ast.arg):
            each.annotation = None
    return "(" + re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(node.args)) + ")"


def entry(node: Definition, level: int, owner: str = "") -> Iterator[str]:
    yield f"{'#' * level} `{owner}{node.name}`"
    if arguments := signature(node):
        yield f"`{node.name}{arguments}`"
    yield from markdown(ast.get_docstring(node) or "", level + 1)
    if isinstance(node, ast.ClassDef):
        for name, member in definitions(node.body).items():
            if not name.startswith("_") or (name.endswith("__") and ast.get_docstring(member)):
                yield from entry(member, level + 1, f"{node.name}.")


def paragraphs() -> Iterator[str]:
    public = {*exports(PACKAGE), *exports(PACKAGE / "distributed")}
    links = (f"- [{title}](#{title.lower().replace(' ', '-')})" for title in SECTIONS)
    yield from (HEAD, "# API reference", "\n".join(links), "## Conventions")
    yield from introduction(PACKAGE)
    for title, modules in SECTIONS.items():
        yield f"## {title}"
        for module in map(PACKAGE.joinpath, modules.split()):
            yield from introduction(module)
            for name, node in definitions(parse(module).body).items():
                if (module, name) in public:
                    yield from entry(node, 3)


def page() -> str:
    return "\n\n".join(paragraphs()) + "\n"


if __name__ == "__main__":
    (REPOSITORY / "docs/api.md").write_text(page(), encoding="utf-8")
