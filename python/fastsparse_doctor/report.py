"""What the doctor learns, and its form as text."""

from dataclasses import dataclass, field
from typing import Any

Facts = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    kind: str
    subject: str
    cause: str
    fix: str


@dataclass
class Report:
    """The fields are the keys of the JSON output. None stands for absent or broken."""

    python: Facts
    stamp: Facts | None = None
    torch: Facts | None = None
    driver: Facts | None = None
    cuda_problem: str | None = None
    self_tests: dict[str, str] = field(default_factory=dict)
    layers: dict[str, list[Facts]] = field(default_factory=dict)
    extensions: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def render(report: Report) -> str:
    lines = [f"Python {report.python['version']} at {report.python['executable']}", ""]
    lines += [f"{name:<14} {built:<30} {running}" for name, built, running in _comparison(report)]
    if report.cuda_problem:
        lines += ["", f"GPU operators are off: {report.cuda_problem.splitlines()[0]}"]
    for title, results in (("Self-tests", report.self_tests), ("Extensions", report.extensions)):
        if results:
            lines += ["", title, *(f"  {name:<18} {result}" for name, result in results.items())]
    for device, rows in report.layers.items():
        if rows:
            lines += ["", *_layer_table(device, rows)]

    for number, finding in enumerate(report.findings, 1):
        lines += ["", f"Problem {number}: {finding.subject} ({finding.kind})"]
        lines += [f"  {line}" for line in f"{finding.cause}\nFix: {finding.fix}".splitlines()]
    if not report.findings:
        lines += ["", "No problems found."]
    return "\n".join(lines)


def _comparison(report: Report) -> list[tuple[str, str, str]]:
    stamp, torch, driver = report.stamp or {}, report.torch or {}, report.driver or {}
    gpus = [f"{gpu['name']} (sm_{gpu['architecture']})" for gpu in driver.get("gpus", [])]
    architectures = [f"sm_{name}" for name in stamp.get("cuda_architectures", [])]
    rows = [
        ("", f"fastsparse {stamp.get('fastsparse', '(no stamp)')} built with", "running"),
        ("PyTorch", stamp.get("torch"), torch.get("version")),
        ("oldest PyTorch", stamp.get("oldest_torch"), ""),
        ("C++11 ABI", stamp.get("cxx11_abi"), torch.get("cxx11_abi")),
        ("compiler", stamp.get("compiler"), ""),
        ("CUDA", stamp.get("cuda"), torch.get("cuda")),
        ("driver", "", f"supports up to CUDA {driver['cuda']}" if driver else None),
        ("GPUs", " ".join(architectures) or None, ", ".join(gpus) or None),
    ]
    return [(name, _cell(built), _cell(running)) for name, built, running in rows]


def _layer_table(device: str, rows: list[Facts]) -> list[str]:
    sizes = f"{rows[0]['edges']:,} edges x {rows[0]['features']} features"
    table = [["", "unfused", "fused", "speed-up", "new graph", "speed-up", "error"]]
    for row in rows:
        cells = [row["layer"], f"{row['unfused_ms']:.2f}"]
        for time in row["fused_ms"], row["new_graph_ms"]:
            cells += [f"{time:.2f}", f"{row['unfused_ms'] / time:.2f}x"]
        table.append([*cells, "NaN" if row["error"] is None else f"{row['error']:.0e}"])
    return [
        f"Layers on {device}, {sizes}: ms for a forward and a backward pass",
        *(f"  {name:<12}" + "".join(f"{cell:>11}" for cell in cells) for name, *cells in table),
    ]


def _cell(value: object) -> str:
    return "none" if value is None else str(value)
