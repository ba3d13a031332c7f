"""Tables and the plot. A speed-up is a peer's time over ours, so below 1 is a loss."""

from pathlib import Path
from statistics import geometric_mean

from .cases import OPERATIONS, Result
from .operation import OURS


def _peers(operation: str) -> list[str]:
    families = (name.partition(":")[0] for name in OPERATIONS[operation].contenders)
    return [family for family in dict.fromkeys(families) if family != OURS]


def _by_operation(results: list[Result]) -> dict[str, list[Result]]:
    names = dict.fromkeys(result.operation for result in results)
    return {name: [result for result in results if result.operation == name] for name in names}


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


def _table_of(operation: str, results: list[Result]) -> str:
    peers = _peers(operation)

    def speedups(cases: list[Result]) -> list[str]:
        return [
            f"{geometric_mean(case.speedup(peer) for case in cases):.2f}x"
            if peer in cases[0].seconds
            else "missing"
            for peer in peers
        ]

    def of_limit(cases: list[Result]) -> str:
        return f"{geometric_mean(case.limit_seconds / case.seconds[OURS] for case in cases):.0%}"

    rows = [[operation, "K", "ms", "of limit", *peers]]
    for case in results:
        milliseconds = f"{case.seconds[OURS] * 1e3:.3f}"
        rows.append(
            [case.graph, str(case.width), milliseconds, of_limit([case]), *speedups([case])]
        )
    return _table([*rows, ["geometric mean", "", "", of_limit(results), *speedups(results)]])


def tables(results: list[Result]) -> str:
    sections = [_table_of(name, cases) for name, cases in _by_operation(results).items()]
    losses = [
        [case.operation, case.graph, str(case.width), peer, f"{case.speedup(peer):.2f}x"]
        for case in results
        for peer in case.seconds
        if case.speedup(peer) < 1
    ]
    sections.append(
        _table([["losses", "graph", "K", "peer", ""], *losses]) if losses else "no losses"
    )
    return "\n\n".join(sections)


def plot(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    lines = {
        f"{name} against {peer}": [case.speedup(peer) for case in cases]
        for name, cases in _by_operation(results).items()
        for peer in _peers(name)
        if peer in cases[0].seconds
    }
    figure = Figure(figsize=(9, 1.2 + 0.28 * len(lines)), layout="constrained")
    axes = figure.subplots()
    for line, speedups in enumerate(lines.values()):
        colours = ["tab:blue" if speedup >= 1 else "tab:red" for speedup in speedups]
        axes.scatter(speedups, [line] * len(speedups), s=14, c=colours, alpha=0.45, linewidths=0)
        axes.scatter(geometric_mean(speedups), line, marker="|", s=220, c="black")
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(lines)), list(lines))
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.25)
    axes.set_xlabel("Speed-up: one dot per graph and width, a bar at the geometric mean")
    figure.savefig(path, dpi=100)
