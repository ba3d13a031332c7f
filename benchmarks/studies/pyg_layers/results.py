"""Measured cases, and the file that keeps them as lines of JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ...harness.operation import OURS

EAGER, COMPILED = "PyG", "compiled"
OURS_COMPILED, CEILING = f"{OURS} compiled", f"{OURS} without edges"


@dataclass
class Case:
    """The dictionaries are by contender, and `missing` says why one has no time."""

    layer: str
    graph: str
    width: int
    seconds: dict[str, float] = field(default_factory=dict)
    peak_bytes: dict[str, float] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.layer} on {self.graph} at {self.width} features"

    @property
    def failed(self) -> bool:
        return OURS in self.missing or OURS_COMPILED in self.missing

    def has_tried(self, contender: str) -> bool:
        return contender in self.seconds or contender in self.missing


# By layer, graph and width.
Cases = dict[tuple[str, str, int], Case]


def read(path: Path) -> Cases:
    """A later line replaces an earlier one of the same case."""
    cases = (Case(**json.loads(line)) for line in path.read_text().splitlines())
    return {(case.layer, case.graph, case.width): case for case in cases}


def append(path: Path, case: Case) -> None:
    with path.open("a") as file:
        print(json.dumps(asdict(case)), file=file)
