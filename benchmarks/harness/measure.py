"""Checks and times one operation on one subject at one width."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from . import graphs
from .graphs import Setting
from .limits import limit_seconds
from .memory import with_peak_bytes
from .operation import (
    OURS,
    REMOTE,
    Call,
    NotApplicableError,
    Operation,
    Summarized,
    agrees,
    family_of,
    fingerprint,
    library,
    reason_of,
)
from .peer import Peer, hold
from .results import Result
from .timing import Turn, median_seconds, turn_of, with_own_threads


def _subject(operation: Operation, source: str, setting: Setting) -> Any:
    if operation.subjects is None:
        return graphs.load(source, setting)
    return operation.subjects[source](setting)


def _summary(operation: Operation, subject: Any, call: Call) -> NDArray[np.float64]:
    if isinstance(call, Summarized):
        return fingerprint(call.summary())
    return fingerprint(operation.extract(subject, call()))


def _prepare_in_peer(name: str, contender: str, source: str, width: int, setting: Setting) -> Any:
    operation = library("benchmarks.operations.registry").OPERATIONS[name]
    hold(None)
    if setting.device.type == "cuda":
        torch.cuda.set_device(setting.device.index or 0)
    subject = _subject(operation, source, setting)
    call = operation.contenders[contender](subject, width)
    hold(call, setting.device)
    return _summary(operation, subject, call)


def measure(
    operation: Operation, source: str, width: int, setting: Setting, peer: Peer, skipped: list[str]
) -> Result | None:
    """None if the case does not apply. A contender that fails or is wrong does not end the run."""
    turns: dict[str, Turn] = {}
    summaries: dict[str, NDArray[np.float64]] = {}
    try:
        subject = _subject(operation, source, setting)
    except NotApplicableError:
        return None
    result = Result(operation.name, Path(source).stem, width, getattr(subject, "nnz", None))
    for name, prepare in operation.contenders.items():
        family = family_of(name)
        if family in skipped or (family in REMOTE and family not in peer.versions):
            continue
        try:
            if family in REMOTE:
                arguments = operation.name, name, source, width, setting
                summaries[name], turns[name] = peer.call(_prepare_in_peer, *arguments), peer.turn
                continue
            call = prepare(subject, width)
            if operation.measures_memory:
                peak = with_peak_bytes(call, setting.device)[1]
                result.peak_bytes[family] = min(peak, result.peak_bytes.get(family, peak))
            summaries[name], turn = (
                _summary(operation, subject, call),
                turn_of(call, setting.device),
            )
            turns[name] = with_own_threads(turn) if family == "GraphBLAS" else turn
        except (NotApplicableError, ModuleNotFoundError):
            if name == OURS:
                return None
        except (RuntimeError, MemoryError, OSError) as error:
            result.failed[name] = reason_of(error)

    if operation.reference is not None:
        expected = fingerprint(operation.reference(subject, width))
    else:
        expected = summaries.get(OURS, np.empty(0))
    result.wrong = [n for n, s in summaries.items() if not agrees(s, expected, operation.tolerance)]
    if operation.reference is None and result.wrong:
        result.wrong.append(OURS)  # nothing says who is right
    if OURS in result.wrong or OURS not in turns:
        return result
    right = {name: turn for name, turn in turns.items() if name not in result.wrong}
    for name, seconds in median_seconds(right, rounds=setting.rounds).items():
        result.seconds[family_of(name)] = min(seconds, result.seconds.get(family_of(name), seconds))
    if operation.work is not None:
        limit = limit_seconds(*operation.work(subject, width), setting.device)
        result.figures["% of limit"] = round(100 * limit / result.seconds[OURS], 1)
    return result
