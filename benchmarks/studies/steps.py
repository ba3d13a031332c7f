"""Checks and times a training step with and without fusion, in one process."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

import fastsparse
from fastsparse._fuse import layers
from fastsparse._plan.index_plan import forget_plans

from ..harness import timing
from ..harness.graphs import Setting
from ..harness.memory import with_peak_bytes
from ..harness.operation import OURS, reason_of
from ..harness.results import Result

EAGER, COMPILED, ONEDNN = "PyTorch", "torch.compile", "oneDNN"
OURS_COMPILED = f"{OURS} compiled"
# Dropout has to draw eager's masks for results to be compared.
_INDUCTOR_OPTIONS: dict[str, dict[str, Any]] = {
    COMPILED: {"fallback_random": True},
    # The disk cache would not notice a change in fastsparse. Unequal options also keep Dynamo from
    # giving one contender the other's code.
    OURS_COMPILED: {"fallback_random": True, "fx_graph_cache": False},
}

# Returns the results and the gradients.
Step = Callable[[], Sequence[Tensor]]
# Given a contender, what its step returned, and what eager PyTorch's did.
Check = Callable[[str, Sequence[Tensor], Sequence[Tensor]], bool]


def has_pyg() -> bool:
    return importlib.util.find_spec("torch_geometric") is not None


def switch_to(contender: str) -> None:
    fuses = contender.startswith(OURS)
    if has_pyg():
        fastsparse.accelerate_pyg(fuses)
    else:  # as `python -m fastsparse run` does
        layers.install(fuses)
        if not fuses:
            forget_plans()


def as_run_by(contender: str, module: Callable[..., Any]) -> Callable[..., Any]:
    options = _INDUCTOR_OPTIONS.get(contender)
    return module if options is None else torch.compile(module, options=options)


def with_adam(model: torch.nn.Module, loss_of: Callable[[], tuple[Tensor, ...]]) -> Step:
    """`loss_of` gives the loss and then what else to check.

    The rate is zero, so that all contenders keep the same weights.
    """
    optimizer = torch.optim.Adam(model.parameters(), lr=0)

    def step() -> list[Tensor]:
        optimizer.zero_grad()
        loss, *outputs = loss_of()
        torch.autograd.backward(loss)
        optimizer.step()
        gradients = (each.grad for each in model.parameters() if each.grad is not None)
        return [*(each.detach() for each in outputs), *gradients]

    return step


def agree(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> bool:
    """A gradient that is zero in theory, as that of a key's bias, is all rounding error."""
    floor = 1e-5 * max(each.norm() for each in theirs)
    return len(ours) == len(theirs) and all(
        (actual - expected).norm() <= 1e-3 * expected.norm() + floor
        for actual, expected in zip(ours, theirs, strict=True)
    )


def median_seconds(steps: Mapping[str, Step], setting: Setting) -> dict[str, float]:
    def wait() -> None:
        if setting.device.type == "cuda":
            torch.cuda.synchronize(setting.device)

    def turn(contender: str) -> timing.Turn:
        def finish_step() -> None:
            steps[contender]()
            wait()

        def take(seconds: float) -> list[float]:
            switch_to(contender)
            wait()
            # Switching off has made us forget the graph. PyTorch has nothing to win back.
            warms_below = 3 if contender.startswith(OURS) else 0.25
            return timing.time_calls(finish_step, seconds, warms_below)

        return take

    return timing.median_seconds({name: turn(name) for name in steps}, 0.1, setting.rounds)


def _as_eager(contender: str, outputs: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    return agree(outputs, expected)


def or_in_float64(step_for: Callable[[str], Step]) -> Check:
    """Rounding can move a maximum or a ReLU's kink, and so a gradient. float64 then decides."""

    def outputs_of(contender: str) -> Sequence[Tensor]:
        switch_to(contender)
        return step_for(contender)()

    return lambda contender, outputs, expected: (
        agree(outputs, expected)
        or (agree(outputs[:1], expected[:1]) and agree(outputs_of(contender), outputs_of(EAGER)))
    )


def compare(
    result: Result,
    step_for: Callable[[str], Step],
    others: Sequence[str],
    setting: Setting,
    is_right: Check = _as_eager,
) -> Result:
    """Fills in `result` for eager PyTorch, fastsparse and `others`.

    One that raises is not timed, nor one whose outputs `is_right` refuses beside eager PyTorch's.
    A peak is that of the first step, in which we also sort the graph.
    """
    steps: dict[str, Step] = {}
    expected: Sequence[Tensor] = []
    for contender in (EAGER, OURS, *others):
        switch_to(contender)
        try:
            if contender == EAGER and setting.device.type == "cuda":
                step_for(EAGER)()  # so that cuBLAS's workspace is in nobody's peak
            step = step_for(contender)
            if contender in _INDUCTOR_OPTIONS:
                step()  # nor is the compiler's
            outputs, peak = with_peak_bytes(step, setting.device)
            if contender == EAGER:
                expected = outputs
            if is_right(contender, outputs, expected):
                steps[contender] = step
                if contender in (EAGER, OURS, COMPILED):
                    result.peak_bytes[contender] = peak
            else:
                result.wrong.append(contender)
        except Exception as error:
            result.failed[contender] = reason_of(error)
        if EAGER not in steps:  # nothing could be checked
            return result
    result.seconds = median_seconds(steps, setting)
    return result
