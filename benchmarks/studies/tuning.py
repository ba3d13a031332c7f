"""Varies the constants of cuda/tuning.h in the forward product, and prints each setting's gain."""

import itertools
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from functools import partial
from statistics import geometric_mean
from typing import Any

import torch

from ..harness import graphs
from ..harness.operation import Call
from ..harness.options import add_graphs, add_setting, setting_of
from ..harness.timing import Turn, median_seconds, turn_of
from ..operations import products

_ALONE = {
    "reuse": (2, 32),
    "entries_per_group": (1, 2, 8, 16),
    "piece_steps": (8, 16, 64, 128),
    "most_slots": (1 << 15, 1 << 17),
    "warps_per_block": (1, 2),
}
# The budget decides whether a tile of each width is taken, so these two are varied together.
_TILES = itertools.product((1, 20, 30, 45, 60, 80), (32, 64, 128, 256))
SETTINGS = [
    *({"l2_percent": percent, "narrowest_tile": tile} for percent, tile in _TILES),
    *({name: value} for name, values in _ALONE.items() for value in values),
]


def _tuned(call: Call, setting: dict[str, int]) -> Any:
    tune = torch.ops.fastsparse._tune
    defaults = {name: tune(name, value) for name, value in setting.items()}
    try:
        return call()
    finally:
        for name, value in defaults.items():
            tune(name, value)


def add_arguments(parser: ArgumentParser) -> None:
    add_graphs(parser, graphs.DEFAULTS["cuda"])
    add_setting(parser, "cuda")
    parser.add_argument("--widths", nargs="+", type=int, default=[16, 64, 256])


def run(options: Namespace) -> None:
    setting, gains = setting_of(options), defaultdict(list)
    for source, width in itertools.product(graphs.sources(options.graphs), options.widths):
        graph = graphs.load(source, setting)
        call = products.forward(products.by_us)(graph, width)
        expected, turns = call(), {"default": turn_of(call, setting.device)}
        for each in SETTINGS:
            torch.testing.assert_close(_tuned(call, each), expected, rtol=1e-3, atol=1e-2)
            label = " ".join(f"{name}={value}" for name, value in each.items())
            turns[label] = partial(_in_setting, turns["default"], each)
        seconds = median_seconds(turns, 0.002, setting.rounds)
        default = seconds.pop("default")
        best = min(seconds, key=seconds.__getitem__)
        print(
            f"{graph.name}, K={width}: {default * 1e3:.3f} ms; "
            f"{default / seconds[best]:.2f}x with {best}",
            flush=True,
        )
        for label, time in seconds.items():
            gains[label].append(default / time)
    for label, ratios in gains.items():
        print(f"{label:36} geometric mean {geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")


def _in_setting(turn: Turn, setting: dict[str, int], seconds: float) -> list[float]:
    return _tuned(partial(turn, seconds), setting)
