"""Prints cases and their geometric means, as text or as the table of docs/pyg.md."""

from collections.abc import Callable, Collection, Iterable
from statistics import geometric_mean

from ...harness.operation import OURS
from .layers import ELEMENTWISE, GROUPS, LAYERS, SUMS
from .results import CEILING, COMPILED, EAGER, OURS_COMPILED, Case

Ratio = Callable[[Case], float | None]


def _quotient(values: dict[str, float], above: str, below: str) -> float | None:
    return values[above] / values[below] if above in values and below in values else None


RATIOS: dict[str, Ratio] = {
    "PyG": lambda case: _quotient(case.seconds, EAGER, OURS),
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


def _show(layer: str, graph: str, first: str, rest: Iterable[str]) -> None:
    print(f"{layer:24}{graph:15}{first:>8}", *(f"{each:>9}" for each in rest), flush=True)


def _times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def show_heading() -> None:
    _show("layer", "graph", "ms", RATIOS)


def show_case(case: Case) -> None:
    milliseconds = f"{case.seconds[OURS] * 1e3:.2f}" if OURS in case.seconds else "-"
    _show(case.layer, case.graph, milliseconds, (_times(each(case)) for each in RATIOS.values()))
    for contender, reason in case.missing.items():
        print(f"    missing: {contender}: {reason}")


def show_summary(cases: Collection[Case]) -> None:
    sets = {name: group.layers for name, group in GROUPS.items()}
    print()
    for title, layers in (sets | {"sums and elementwise": SUMS | ELEMENTWISE}).items():
        if chosen := _among(cases, layers):
            means = (_times(_over(chosen, column)) for column in RATIOS)
            _show(title, "geometric mean", f"of {len(chosen)}", means)
            _show("", "least", "", (_times(_over(chosen, column, min)) for column in RATIOS))
    for column in ("PyG", "compiled", "both", "memory"):
        for case in cases:
            if (ratio := RATIOS[column](case)) is not None and ratio < 1:
                print(f"loss, {column}: {case.layer} on {case.graph}, {ratio:.2f}x")


def _show_markdown_row(title: str, cases: list[Case], emphasis: str = "") -> None:
    speedup, worst = _over(cases, "PyG"), _over(cases, "PyG", min)
    ratios = (speedup, worst, _over(cases, "compiled"), _over(cases, "memory"))
    # A second decimal, so that a small loss is not rounded to 1.0.
    cells = ["-" if each is None else f"{each:.{2 if each < 1 else 1}f}" for each in ratios]
    print("|", " | ".join(f"{emphasis}{each}{emphasis}" for each in (title, *cells)), "|")


def _markdown_title(name: str) -> str:
    layer, _, variant = name.partition("-")
    title = f"`{layer}`, {variant}" if variant else f"`{layer}`"
    limit = LAYERS[name].max_edges
    return title if limit is None else f"{title}, on {limit:,} edges"


def show_markdown(cases: Collection[Case]) -> None:
    print(
        "| Layer | Speed-up | On its worst graph | Over `torch.compile` "
        "| PyG's peak memory over ours |\n|---|--:|--:|--:|--:|"
    )
    for group in GROUPS.values():
        if chosen := _among(cases, group.layers):
            _show_markdown_row(group.title, chosen, "**")
        for name in group.layers:
            if chosen := _among(cases, [name]):
                _show_markdown_row(_markdown_title(name), chosen)
