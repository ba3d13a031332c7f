"""Turns the outcome of an import or a self-test into a cause and a fix."""

import re
from collections.abc import Iterator
from pathlib import Path

from .child import Outcome
from .packages import recorded_version, reinstall
from .report import Finding, Report
from .symbols import demangle, uses_cxx11_abi

_UNDEFINED_SYMBOL = re.compile(r"undefined symbol: (\w+)|[Ss]ymbol not found[^_]*_(\w+)")
_MISSING_CUDA_LIBRARY = re.compile(
    r"(lib(?:cudart|cusparse|cublas|nvrtc|c10_cuda|torch_cuda)[\w.]*): cannot open shared object"
)
_CUDA_MISMATCH = re.compile(r"different CUDA (?:major )?versions")
_CUDA_TAG = re.compile(r"\+\w*cu(\d+)(\d)\b")
_FOREIGN_FRAME = re.compile(r' *File "(?!<frozen|.*/(?:ctypes|fastsparse_doctor|importlib)/)')
_OUTPUT_LINES = 8


def diagnose_import(package: str, outcome: Outcome, report: Report) -> Finding | None:
    fix = reinstall(package, report.torch["version"] if report.torch else None)
    if finding := _hang_or_crash(package, f"`import {package}`", outcome, fix):
        return finding
    if package == "fastsparse" and (finding := _own_message(package, outcome.errors)):
        return finding

    hidden = [error for path, error in outcome.load_errors if package in Path(path).parts[:-1]]
    evidence = "\n".join(outcome.errors + hidden)
    if match := _UNDEFINED_SYMBOL.search(evidence):
        return _undefined_symbol(package, match[1] or match[2], report, fix)
    if report.torch and (sign := next(_signs_of_other_cuda(package, evidence, report), None)):
        return Finding("cuda-mismatch", package, f"{sign}\n{_which_cuda_matters(report)}", fix)
    if outcome.errors:
        return Finding("import-error", package, f"`import {package}` fails:\n{evidence}", fix)
    return None


def diagnose_pyg(outcome: Outcome, report: Report) -> Finding | None:
    if report.torch and outcome.errors and "torch.jit" in outcome.errors[-1]:
        return Finding(
            "no-torchscript",
            "torch_geometric",
            f"This PyG needs TorchScript to be imported, and PyTorch {report.torch['version']} has "
            f"none: {outcome.errors[-1]}",
            'run `pip install "torch<2.16"`',
        )
    return diagnose_import("torch_geometric", outcome, report)


def diagnose_self_test(device: str, outcome: Outcome) -> Finding | None:
    fix = f"check that PyTorch itself works on {device}; if it does, {reinstall('fastsparse')}"
    if finding := _hang_or_crash(device, "The self-test", outcome, fix):
        return finding
    if finding := _own_message(device, outcome.errors + outcome.warnings):
        return finding
    if outcome.errors:
        return Finding(
            "self-test", device, "\n".join(["The self-test fails:", *outcome.errors]), fix
        )
    return None


def diagnose_layers(device: str, outcome: Outcome) -> Finding | None:
    if any(error.startswith("OutOfMemoryError") for error in outcome.errors):
        cause = "There is too little free memory to compare fused layers with unfused ones."
        return Finding("fusion", device, cause, f"free 3 GB on {device}, and run the doctor again")
    if finding := diagnose_self_test(device, outcome):
        return finding
    faulty = [row for row in outcome.value if row["problem"]]
    cause = "\n".join(f'The layer "{row["layer"]}" {row["problem"]}' for row in faulty)
    fix = "leave fusion off, and send this report to fastsparse's developers"
    return Finding("fusion", device, cause, fix) if faulty else None


def diagnose_driver(outcome: Outcome, report: Report) -> Finding | None:
    fix = "reinstall the NVIDIA driver and restart the machine"
    if finding := _hang_or_crash("driver", "Asking the NVIDIA driver for its GPUs", outcome, fix):
        return finding
    torch, driver = report.torch, report.driver
    if torch and torch["cuda"] and driver and _major(driver["cuda"]) < _major(torch["cuda"]):
        return Finding(
            "driver-too-old",
            "driver",
            f"The NVIDIA driver supports up to CUDA {driver['cuda']}, and PyTorch "
            f"{torch['version']} needs CUDA {torch['cuda']}, so it cannot use the GPUs.",
            f"update the driver, or install a PyTorch built for CUDA {_major(driver['cuda'])}",
        )
    return None


def _hang_or_crash(subject: str, action: str, outcome: Outcome, fix: str) -> Finding | None:
    output = "".join(f"\n  {line}" for line in _last_words(outcome.output))
    if outcome.hung_after and "file_baton" in outcome.output:
        return Finding(
            "hang",
            subject,
            f"{action} waits for the lock of an extension build that was interrupted.{output}",
            "delete the `lock` files under ~/.cache/torch_extensions (or TORCH_EXTENSIONS_DIR)",
        )
    if outcome.hung_after:
        return Finding(
            "hang",
            subject,
            f"{action} did not finish in {outcome.hung_after:g} s. Common causes are a binary "
            f"built for another PyTorch, and the driver compiling PTX for a newer GPU.{output}",
            f"if the machine is only slow, raise --timeout; otherwise {fix}",
        )
    if outcome.death:
        return Finding(
            "crash",
            subject,
            f"{action} kills the interpreter with {outcome.death}. Common causes are a binary "
            f"built for another PyTorch, and a damaged file.{output}",
            fix,
        )
    return None


def _last_words(output: str) -> list[str]:
    """The child's last lines, then the innermost frames of the stack that faulthandler wrote."""
    printed, heading, stack = output.partition("Stack (most recent call first):")
    frames = [line for line in stack.splitlines() if _FOREIGN_FRAME.match(line)]
    lines = [*printed.strip().splitlines()[-_OUTPUT_LINES:], heading, *frames[:3]]
    return [line for line in lines if line]


def _own_message(subject: str, messages: list[str]) -> Finding | None:
    """fastsparse's stamp checks already give their cause and their fix."""
    for message in messages:
        cause, separator, fix = message.partition("\nFix: ")
        if separator:
            return Finding("build-mismatch", subject, re.sub(r"^\w+Error: ", "", cause), fix)
    return None


def _undefined_symbol(package: str, symbol: str, report: Report, fix: str) -> Finding:
    name = demangle(symbol)
    needs = f"{package} needs the undefined symbol {name} ({symbol})."
    if report.torch is None:
        cause = f"{needs} Its files, or the libraries it depends on, come from different releases."
        fix += ", and check LD_LIBRARY_PATH for another copy of PyTorch or of CUDA"
        return Finding("undefined-symbol", package, cause, fix)

    version, abi = report.torch["version"], report.torch["cxx11_abi"]
    if uses_cxx11_abi(name) == (not abi):
        cause = (
            f"{needs} It was built with the {'old' if abi else 'new'} C++ ABI "
            f"(_GLIBCXX_USE_CXX11_ABI={not abi:d}), and PyTorch {version} uses the other one."
        )
        return Finding("cxx-abi", package, cause, fix)
    cause = (
        f"{needs} It was built for another release than PyTorch {version}, which usually means "
        "that PyTorch was upgraded after it."
    )
    return Finding("undefined-symbol", package, cause, fix)


def _signs_of_other_cuda(package: str, evidence: str, report: Report) -> Iterator[str]:
    if match := _MISSING_CUDA_LIBRARY.search(evidence):
        yield f"{package} was built for another CUDA version: it needs {match[1]}."
    for line in filter(_CUDA_MISMATCH.search, evidence.splitlines()):
        yield f"{package} was built for another CUDA version: {line}"
    # Such a package can import and still fail on its first GPU call.
    tag = _CUDA_TAG.search(recorded_version(package) or "")
    torch_cuda = report.torch and report.torch["cuda"]
    if tag and torch_cuda and int(tag[1]) != _major(torch_cuda) and package != "fastsparse":
        yield f"{package} {tag.string} was built for CUDA {tag[1]}.{tag[2]}."


def _which_cuda_matters(report: Report) -> str:
    cuda = report.torch and report.torch["cuda"]
    shown = f" ({report.driver['cuda']})" if report.driver else ""
    return (
        f"It must match torch.version.cuda, which is {cuda or 'None: this PyTorch has no CUDA'}. "
        f"The version that nvidia-smi shows{shown} is only the newest that the driver supports; "
        "PyTorch brings its own CUDA libraries."
    )


def _major(version: str) -> int:
    return int(version.partition(".")[0])
