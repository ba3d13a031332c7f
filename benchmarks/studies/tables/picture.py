"""The picture of the headline: each model's time and peak memory, at each width."""

from pathlib import Path

from ...harness.operation import OURS
from ...harness.results import Result
from ..steps import COMPILED, EAGER
from .contents import machines_of, model_title

_COLOURS = {EAGER: "#b4b8bf", COMPILED: "#e69f00", OURS: "#0072b2"}
_BAR = 0.27


def draw(results: list[Result], path: Path) -> None:
    """A bar's length is relative to PyTorch's, and its label is the figure itself."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    names = list(dict.fromkeys(case.name for case in results))
    widths = sorted({case.width for case in results})
    figure = Figure(figsize=(11, 1.5 + 0.6 * len(names)), layout="constrained")
    panels = figure.subplots(1, 2 * len(widths), sharey=True, squeeze=False)[0]
    for number, axes in enumerate(panels):
        is_memory, width = number >= len(widths), widths[number % len(widths)]
        for case in (case for case in results if case.width == width):
            values = case.peak_bytes if is_memory else case.seconds
            for place, (contender, colour) in enumerate(_COLOURS.items(), -1):
                if contender in values:
                    y, value = names.index(case.name) + place * _BAR, values[contender]
                    bar = axes.barh(y, value / values[EAGER], _BAR, color=colour)
                    label = f"{value / 1e6:,.0f} MB" if is_memory else f"{value * 1e3:,.0f} ms"
                    axes.bar_label(bar, [label], padding=2, fontsize=8)
        axes.set_title(f"{'Peak memory' if is_memory else 'Time'}, {width} features", loc="left")
        axes.margins(x=0.35)
        axes.set_xticks([])
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].set_yticks(range(len(names)), map(model_title, names))
    panels[0].invert_yaxis()
    patches = [Patch(color=colour, label=name) for name, colour in _COLOURS.items()]
    figure.legend(handles=patches, loc="outside upper center", ncols=len(patches), frameon=False)
    note = "One training step. Shorter is better; bars are relative to PyTorch's."
    figure.supxlabel(f"{note}\n{machines_of(results)}.", fontsize=9)
    figure.savefig(path, dpi=110)
