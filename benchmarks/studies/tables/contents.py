"""What each table holds: the results that make up each of its rows, and its columns."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

from ...harness.operation import OURS
from ...harness.report import grouped
from ...harness.results import Result
from ...operations.registry import GROUPS
from ..headline import PRODUCTS, PROGRAMS
from ..steps import COMPILED, EAGER, ONEDNN
from .markdown import Row
from .titles import operation_title

Cell = Callable[[list[Result]], str]
Ratios = Callable[[Result], Mapping[str, float]]


@dataclass(frozen=True)
class Table:
    study: str
    heading: str
    # The first cell of a result's row, or "" if it belongs to another table.
    title: Callable[[Result], str]
    columns: Mapping[str, Cell]
    device: str = "cpu"
    # Where a row is a mean over many things, a run of a few of them must not replace it.
    is_whole: Callable[[list[Result]], bool] = lambda _: True

    def row_of(self, case: Result) -> str:
        """A case that met no peer says nothing, and so has none."""
        is_compared = case.speedups() or (case.figures and not case.seconds)
        is_here = (case.study, case.setup["device"]) == (self.study, self.device)
        return self.title(case) if is_here and is_compared else ""

    def rows(self, results: list[Result]) -> dict[str, Row]:
        """Operations come in the order of their registry, whenever they were measured."""
        places = {name: place for place, name in enumerate(_GROUP_OF)}
        ordered = sorted(results, key=lambda case: places.get(case.name, 0))
        by_title = {
            title: cases
            for title, cases in grouped(ordered, self.row_of).items()
            if title and self.is_whole(cases)
        }
        by_machine: dict[str, list[Result]] = defaultdict(list)
        for cases in by_title.values():
            by_machine[machines_of(cases)] += cases
        return {
            title: Row(
                (self.heading, *self.columns),
                (title, *(cell(cases) for cell in self.columns.values())),
                _caption(by_machine[machines_of(cases)]),
            )
            for title, cases in by_title.items()
        }


def _machine(setup: dict[str, Any]) -> str:
    parts, environment = [setup["machine"]], dict(setup["environment"])
    has_huge_pages = environment.pop("THP_MEM_ALLOC_ENABLE", "0") == "1"
    if setup["device"] == "cpu":
        parts.append(f"{setup['threads']} thread{'s' * (setup['threads'] > 1)}")
        parts.append("huge pages" if has_huge_pages else "no huge pages")
    parts += [f"{name}={value}" for name, value in environment.items()]
    parts += [f"inputs scaled by {setup['scale']:g}"] * (setup["scale"] != 1)
    versions = (f"{name} {setup[name].partition('+')[0]}" for name in ("torch", OURS))
    return ", ".join([*parts, *versions])


def machines_of(cases: list[Result]) -> str:
    return "; ".join(dict.fromkeys(_machine(case.setup) for case in cases))


def _caption(cases: list[Result]) -> str:
    graphs = (_graph(case) for case in cases if case.entries)
    inputs = ", ".join(dict.fromkeys(graphs)) if cases[0].study in _STUDIES_OF_GRAPHS else ""
    return f"*{machines_of(cases)}.{f' Inputs: {inputs}.' if inputs else ''}*"


def _graph(case: Result) -> str:
    name, _, limit = case.subject.partition(":")
    return f"{name} cut to {int(limit):,} edges" if limit.isdigit() else case.subject


def times(ratio: float) -> str:
    """A loss is rounded down, so that it never reads as 1."""
    if ratio < 1:
        return f"{math.floor(100 * ratio + 1e-9) / 100:.2f}x"
    return f"{ratio:.{2 if ratio < 1.1 else 1 if ratio < 10 else 0}f}x"


def _mean(values: list[float], form: Callable[[float], str]) -> str:
    return form(geometric_mean(values)) if values else ""


def _over(peer: str, ratios: Ratios = Result.speedups) -> Cell:
    return lambda cases: _mean([r[peer] for r in map(ratios, cases) if peer in r], times)


def _over_each(ratios: Ratios) -> Cell:
    def cell(cases: list[Result]) -> str:
        peers = dict.fromkeys(peer for case in cases for peer in ratios(case))
        return ", ".join(f"{_over(peer, ratios)(cases)} {peer}" for peer in peers)

    return cell


def _amount(values: Callable[[Result], Mapping[str, float]], key: str, unit: float = 1) -> Cell:
    def form(value: float) -> str:
        return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"

    return lambda cases: _mean([v[key] / unit for v in map(values, cases) if v.get(key)], form)


def _megabytes(contender: str) -> Cell:
    return _amount(lambda case: case.peak_bytes, contender, 1e6)


def _losses(cases: list[Result]) -> list[tuple[float, Result]]:
    """Against the fastest peer of each case, the worst first."""
    least = ((min(case.speedups().values()), case) for case in cases)
    return sorted((each for each in least if each[0] < 1), key=lambda each: each[0])


def _cases_lost(cases: list[Result]) -> str:
    return f"{len(losses)} of {len(cases)}" if (losses := _losses(cases)) else "none"


def _worst_loss(cases: list[Result]) -> str:
    if not (losses := _losses(cases)):
        return ""
    ratio, case = losses[0]
    is_on_graph = case.study == "operators" and case.entries
    return times(ratio) + (f" on {case.subject}" if is_on_graph else "")


def _losing_layers(cases: list[Result]) -> str:
    worst: dict[str, float] = {}
    for ratio, case in _losses(cases):
        worst.setdefault(case.name, ratio)
    return ", ".join(f"{name} {times(ratio)}" for name, ratio in worst.items()) or "none"


def _layer_group(case: Result) -> Any:
    from ..pyg_layers import layers  # needs PyG, as these results did

    return next(group for group in layers.GROUPS.values() if case.name in group.layers)


def model_title(name: str) -> str:
    program = PROGRAMS[name]
    return f"{name} on small batches" if program.on_batches else name


def _at_width(case: Result) -> str:
    return f"{case.name}, {case.width} features"


def _models(device: str) -> Table:
    return Table(
        "headline",
        "Model",
        lambda c: f"{model_title(c.name)}, {c.width} features" if c.name in PROGRAMS else "",
        {
            "Speed-up over PyTorch": _over(EAGER),
            "Over `torch.compile`": _over(COMPILED),
            "Our peak MB": _megabytes(OURS),
            "PyTorch's MB": _megabytes(EAGER),
            "`torch.compile`'s MB": _megabytes(COMPILED),
        },
        device,
    )


_SPEED = {"Speed-up": _over_each(Result.speedups)}
_LOSSES = {"Cases lost": _cases_lost, "Worst": _worst_loss}
_SAVING = {"Memory saving": _over(EAGER, Result.savings)}
_STUDIES_OF_GRAPHS = "headline", "operators", "pyg-layers", "forces", "training"
# The table of each group of operations. The rest are in "other".
_TABLE_OF_GROUP = {
    "products": "products",
    "scatters": "scatters",
    "along_dim": "scatters",
    "messages": "messages",
    "points": "points",
    "graph_tools": "samplers",
    "samplers": "samplers",
}
_GROUP_OF = {operation.name: group for group, each in GROUPS.items() for operation in each}


def _operations(table: str, **more: Cell) -> Table:
    def title(case: Result) -> str:
        is_here = _TABLE_OF_GROUP.get(_GROUP_OF.get(case.name, ""), "other") == table
        return operation_title(case) if is_here else ""

    return Table("operators", "Operation", title, _SPEED | more | _LOSSES)


def _figure(name: str) -> Cell:
    return _over(name, lambda case: case.figures)


HEADLINE = _models("cpu")
TABLES = {
    "headline": HEADLINE,
    "layers": Table(
        "pyg-layers",
        "Layers",
        lambda case: _layer_group(case).title,
        {
            "Over PyTorch": _over(EAGER),
            "Over `torch.compile`": _over(COMPILED),
            **_SAVING,
            "Layers that lose": _losing_layers,
        },
        is_whole=lambda cases: {case.name for case in cases} == {*_layer_group(cases[0]).layers},
    ),
    "new-graphs": Table(
        "pyg-models", "Batch", lambda case: case.subject, {"Speed-up": _over(EAGER), **_LOSSES}
    ),
    "forces": Table(
        "forces",
        "Model",
        _at_width,
        {"Over PyTorch": _over(EAGER), "Over oneDNN": _over(ONEDNN), **_SAVING},
    ),
    "growth": Table(
        "growth",
        "Model",
        _at_width,
        {
            "Largest system": _figure("larger"),
            "Time": _figure("time at 10x"),
            "Memory": _figure("memory at 10x"),
        },
    ),
    "training": Table(
        "training",
        "Model",
        lambda case: case.name,
        {**_SPEED, "Memory saving": _over_each(Result.savings)},
    ),
    **{name: _operations(name) for name in ("products", "scatters", "points", "samplers", "other")},
    "messages": _operations("messages", **{"Memory saving": _over_each(Result.savings)}),
    "distributed": Table(
        "distributed",
        "Graph and split",
        lambda case: f"{case.subject}, {case.name}",
        {
            "Speed-up": _over("all_gather"),
            "Memory saving": _over("all_gather", Result.savings),
            "MB received": _amount(lambda case: case.figures, f"MB received by {OURS}"),
            "`all_gather`'s MB": _amount(lambda case: case.figures, "MB received by all_gather"),
        },
    ),
    "gpu-models": _models("cuda"),
    "gpu-products": Table(
        "headline",
        "Product",
        lambda c: f"{operation_title(c)}, {c.subject}, {c.width} features" * (c.name in PRODUCTS),
        _SPEED,
        "cuda",
    ),
}
