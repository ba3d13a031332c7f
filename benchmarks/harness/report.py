"""Tables and the plot. A speed-up is a peer's time over ours, so below 1 is a loss."""

from pathlib import Path
from statistics import geometric_mean

from .measure import Result
from .operation import OURS

FASTEST = "fastest"


def _by_operation(results: list[Result]) -> dict[str, list[Result]]:
    timed = [result for result in results if result.seconds]
    names = dict.fromkeys(result.operation for result in timed)
    return {name: [result for result in timed if result.operation == name] for name in names}


def _figures(case: Result) -> dict[str, float]:
    """Each peer's speed-up, that over the fastest of them, and what else was measured."""
    figures = case.speedups()
    if figures:
        figures[FASTEST] = min(figures.values())
    for name, peak in case.peak_bytes.items():
        if name != OURS:
            figures[f"memory of {name}"] = peak / case.peak_bytes[OURS]
    return figures


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


def _table_of(operation: str, results: list[Result]) -> str:
    columns = list(dict.fromkeys(name for case in results for name in _figures(case)))

    def cells(cases: list[Result]) -> list[str]:
        shares = [case.limit_seconds / case.seconds[OURS] for case in cases if case.limit_seconds]
        figures = [[f[name] for f in map(_figures, cases) if name in f] for name in columns]
        return [
            f"{geometric_mean(shares):.0%}" if shares else "",
            *(f"{geometric_mean(each):.2f}x" if each else "-" for each in figures),
        ]

    rows = [[operation, "K", "ms", "of limit", *columns]]
    for case in results:
        milliseconds = f"{case.seconds[OURS] * 1e3:.3f}"
        rows.append([case.subject, str(case.width), milliseconds, *cells([case])])
    return _table([*rows, ["geometric mean", "", "", *cells(results)]])


def tables(results: list[Result]) -> str:
    sections = [_table_of(name, cases) for name, cases in _by_operation(results).items()]

    def listed(title: str, rows: list[tuple[Result, str, str]]) -> str:
        lines = [[case.operation, case.subject, str(case.width), *rest] for case, *rest in rows]
        return _table([[title, "", "K", "", ""], *lines]) if rows else f"no {title}"

    ratios = [(case, name, ratio) for case in results for name, ratio in case.speedups().items()]
    return "\n\n".join(
        [
            *sections,
            listed("losses", [(case, name, f"{r:.2f}x") for case, name, r in ratios if r < 1]),
            listed("wrong results", [(case, name, "") for case in results for name in case.wrong]),
            listed("failures", [(case, *each) for case in results for each in case.failed.items()]),
        ]
    )


def plot(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    lines: dict[str, list[float]] = {}
    for case in results:
        for peer, speedup in case.speedups().items():
            lines.setdefault(f"{case.operation} against {peer}", []).append(speedup)
    figure = Figure(figsize=(9, 1.2 + 0.22 * len(lines)), layout="constrained")
    axes = figure.subplots()
    for line, speedups in enumerate(lines.values()):
        colours = ["tab:blue" if speedup >= 1 else "tab:red" for speedup in speedups]
        axes.scatter(speedups, [line] * len(speedups), s=14, c=colours, alpha=0.45, linewidths=0)
        axes.scatter(geometric_mean(speedups), line, marker="|", s=160, c="black")
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(lines)), list(lines))
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.25)
    axes.set_xlabel("Speed-up: one dot per case, a bar at the geometric mean")
    figure.savefig(path, dpi=100)
