"""Prints cases and their geometric means, as text or as the table of docs/pyg.md."""

from collections.abc import Callable, Collection, Iterable
from statistics import geometric_mean

from ...harness.operation import OURS
from ..pyg import ONEDNN
from .layers import ELEMENTWISE, GROUPS, LAYERS, SUMS
from .results import CEILING, COMPILED, EAGER, OURS_COMPILED, Case

Ratio = Callable[[Case], float | None]


def _quotient(values: dict[str, float], above: str, below: str) -> float | None:
    return values[above] / values[below] if above in values and below in values else None


RATIOS: dict[str, Ratio] = {
    "PyG": lambda case: _quotient(case.seconds, EAGER, OURS),
    "oneDNN": lambda case: _quotient(case.seconds, ONEDNN, OURS),
    "compiled": lambda case: _quotient(case.seconds, COMPILED, OURS),
    "both": lambda case: _quotient(case.seconds, EAGER, OURS_COMPILED),
    "ceiling": lambda case: _quotient(case.seconds, EAGER, CEILING),
    "memory": lambda case: _quotient(case.peak_bytes, EAGER, OURS),
}


def _over(
    cases: Iterable[Case], column: str, combine: Callable[[list[float]], float] = geometric_mean
) -> float | None:
    known = [ratio for ratio in map(RATIOS[column], cases) if ratio is not None]
    return combine(known) if known else None


def _among(cases: Iterable[Case], layers: Collection[str]) -> list[Case]:
    return [case for case in cases if case.layer in layers]


def _by_width(cases: list[Case]) -> dict[int, list[Case]]:
    widths = sorted({case.width for case in cases})
    return {width: [case for case in cases if case.width == width] for width in widths}


def _show(layer: str, graph: str, width: int | str, first: str, rest: Iterable[str]) -> None:
    print(f"{layer:24}{graph:22}{width:>5}{first:>9}", *(f"{each:>9}" for each in rest), flush=True)


def _times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def show_heading() -> None:
    _show("layer", "graph", "width", "ms", RATIOS)


def show_case(case: Case) -> None:
    milliseconds = f"{case.seconds[OURS] * 1e3:.2f}" if OURS in case.seconds else "-"
    _show(
        case.layer,
        case.graph,
        case.width,
        milliseconds,
        (_times(each(case)) for each in RATIOS.values()),
    )
    for contender, reason in case.missing.items():
        print(f"    missing: {contender}: {reason}")


def show_summary(cases: Collection[Case]) -> None:
    sets = {name: group.layers for name, group in GROUPS.items()}
    print()
    for title, layers in (sets | {"sums and elementwise": SUMS | ELEMENTWISE}).items():
        if chosen := _among(cases, layers):
            rows = {str(width): some for width, some in _by_width(chosen).items()}
            for width, some in (rows | {"all": chosen} if len(rows) > 1 else rows).items():
                means = (_times(_over(some, column)) for column in RATIOS)
                _show(title, "geometric mean", width, f"of {len(some)}", means)
            _show("", "least", "", "", (_times(_over(chosen, column, min)) for column in RATIOS))
    for column in ("PyG", "oneDNN", "compiled", "both", "memory"):
        for case in cases:
            if (ratio := RATIOS[column](case)) is not None and ratio < 1:
                print(f"loss, {column}: {case.title}, {ratio:.2f}x")


def _show_markdown_row(
    title: str, cases: list[Case], columns: Iterable[str], emphasis: str = ""
) -> None:
    speedup, worst = _over(cases, "PyG"), _over(cases, "PyG", min)
    ratios = (speedup, worst, *(_over(cases, column) for column in columns))
    # A second decimal, so that a small loss is not rounded to 1.0.
    cells = ["-" if each is None else f"{each:.{2 if each < 1 else 1}f}" for each in ratios]
    print("|", " | ".join(f"{emphasis}{each}{emphasis}" for each in (title, *cells)), "|")


def _markdown_title(name: str) -> str:
    layer, _, variant = name.partition("-")
    title = f"`{layer}`, {variant}" if variant else f"`{layer}`"
    limit = LAYERS[name].max_edges
    return title if limit is None else f"{title}, on {limit:,} edges"


def show_markdown(cases: Collection[Case]) -> None:
    headings = {
        "oneDNN": "Over PyG on oneDNN",
        "compiled": "Over `torch.compile`",
        "memory": "PyG's peak memory over ours",
    }
    columns = {name: text for name, text in headings.items() if _over(cases, name) is not None}
    print("| Layer | Speed-up | On its worst graph |", " | ".join(columns.values()), "|")
    print("|---|" + "--:|" * (2 + len(columns)))
    for group in GROUPS.values():
        if chosen := _among(cases, group.layers):
            _show_markdown_row(group.title, chosen, columns, "**")
        for name in group.layers:
            by_width = _by_width(_among(cases, [name]))
            for width, chosen in by_width.items():
                suffix = f", {width} features" * (len(by_width) > 1)
                _show_markdown_row(_markdown_title(name) + suffix, chosen, columns)
