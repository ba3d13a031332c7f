"""What a study prints. A speed-up is a peer's time over ours, so below 1 is a loss."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import geometric_mean

from .operation import OURS
from .results import Result


def grouped(results: Iterable[Result], key: Callable[[Result], str]) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return dict(groups)


def name_and_subject(case: Result) -> str:
    return f"{case.name}, {case.subject}"


def _ratios(case: Result) -> dict[str, float]:
    return case.speedups() | {f"memory of {name}": each for name, each in case.savings().items()}


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)


def table(title: str, results: list[Result], label: Callable[[Result], str]) -> str:
    """A row for each case: our time and memory, the peers' over ours, and the study's figures."""
    ratios = list(dict.fromkeys(name for case in results for name in _ratios(case)))
    figures = list(dict.fromkeys(name for case in results for name in case.figures))

    def means(cases: list[Result]) -> list[str]:
        columns = ([r[name] for r in map(_ratios, cases) if name in r] for name in ratios)
        return [f"{geometric_mean(each):.2f}x" if each else "-" for each in columns]

    rows = [[title, "width", "ms", "MB", *ratios, *figures]]
    for case in results:
        time = f"{case.seconds[OURS] * 1e3:.3f}" if OURS in case.seconds else "-"
        peak = f"{case.peak_bytes[OURS] / 1e6:.1f}" if OURS in case.peak_bytes else "-"
        others = [f"{case.figures[name]:.5g}" if name in case.figures else "-" for name in figures]
        rows.append([label(case), str(case.width), time, peak, *means([case]), *others])
    if ratios:
        rows.append(["geometric mean", "", "", "", *means(results), *[""] * len(figures)])
    return _aligned(rows)


def _listed(title: str, lines: list[str]) -> str:
    return "\n  ".join([f"{title}:", *lines]) if lines else f"no {title}"


def _losses(results: list[Result]) -> str:
    """Every loss in time or memory."""
    lines = []
    for case in results:
        if lost := [f"{r:.2f}x {name}" for name, r in _ratios(case).items() if round(r, 2) < 1]:
            lines.append(f"{case.title}: {', '.join(lost)}")
    return _listed("losses", lines)


def conclude(results: list[Result], tables: Iterable[str]) -> None:
    """Prints every loss, the tables, and what was wrong or failed. A fault is an error."""
    print(_losses(results), *tables, sep="\n\n", end="\n\n")
    print(_listed("wrong results", [f"{c.title}: {name}" for c in results for name in c.wrong]))
    failures = [f"{c.title}: {name}: {why}" for c in results for name, why in c.failed.items()]
    print(_listed("failures", failures))
    if faults := [case.title for case in results if case.wrong or case.is_fault]:
        raise SystemExit("a result was wrong, or fastsparse failed: " + "; ".join(faults))


def show(results: list[Result]) -> None:
    """With a table for each operation, layer or model."""
    by_name = grouped(results, lambda case: case.name)
    conclude(results, (table(*each, lambda case: case.subject) for each in by_name.items()))
