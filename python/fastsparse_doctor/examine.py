"""The doctor's checks, in order."""

import json
import platform
import re
import sys
from collections.abc import Callable

from .child import Outcome, run_probe
from .diagnose import (
    diagnose_driver,
    diagnose_import,
    diagnose_layers,
    diagnose_pyg,
    diagnose_self_test,
)
from .installs import check_installs
from .packages import EXTENSIONS, has_stand_in, is_alias, locate
from .report import Facts, Finding, Report


def examine(timeout: float, thorough: bool, progress: Callable[[str], None]) -> Report:
    report = Report(
        python={"version": platform.python_version(), "executable": sys.executable},
        stamp=_read_stamp(),
        findings=list(check_installs()),
    )

    def probe(name: str, *arguments: str) -> Outcome:
        progress(" ".join([name.replace("_", " "), *arguments]))
        return run_probe(name, *arguments, timeout=timeout)

    def passes(finding: Finding | None) -> bool:
        if finding:
            report.findings.append(finding)
        return finding is None

    torch, driver = probe("describe_torch"), probe("describe_driver")
    report.torch, report.driver = torch.value, driver.value
    passes(diagnose_driver(driver, report))
    if not torch.ok:
        # Every other import would fail for the same reason.
        passes(diagnose_import("torch", torch, report))
        return report

    package = probe("import_fastsparse")
    report.cuda_problem = package.value
    if passes(diagnose_import("fastsparse", package, report)):
        for device in ["cpu", *(f"cuda:{index}" for index in range(torch.value["gpu_count"]))]:
            passed = passes(diagnose_self_test(device, probe("self_test", device)))
            report.self_tests[device] = "ok" if passed else "problem"
            if passed and thorough:
                passed = passes(diagnose_self_test(device, probe("thorough_test", device)))
                report.self_tests[f"{device}, thorough"] = "ok" if passed else "problem"
                outcome = probe("compare_layers", device)
                report.layers[device] = outcome.value or []
                passed = passes(diagnose_layers(device, outcome))
                report.self_tests[f"{device}, fusion"] = "ok" if passed else "problem"

    for name in EXTENSIONS:
        folder = locate(name)
        if folder is None:
            report.extensions[name] = "not installed"
        elif is_alias(folder) and not package.ok:
            report.extensions[name] = "not tried (fastsparse's alias)"
        else:
            outcome = probe("import_extension", name)
            verdict = "ok" if passes(diagnose_import(name, outcome, report)) else "problem"
            alias = "fastsparse's alias" + (", with its stand-in" if has_stand_in(name) else "")
            label = alias if is_alias(folder) else outcome.value
            report.extensions[name] = f"{verdict} ({label})" if label else verdict

    # PyG imports the others, and would only repeat their failures.
    is_clear = package.ok and not any(
        each.startswith("problem") for each in report.extensions.values()
    )
    if is_clear and locate("torch_geometric"):
        outcome = probe("import_extension", "torch_geometric")
        is_usable = passes(diagnose_pyg(outcome, report))
        report.extensions["torch_geometric"] = f"ok ({outcome.value})" if is_usable else "problem"
    return report


def _read_stamp() -> Facts | None:
    """The stamp as it stands in the file, even of a library that the loader refuses."""
    package = locate("fastsparse")
    library = package and package / "_native" / "libfastsparse_cpu.so"
    if not (library and library.is_file()):
        return None
    stamp = re.search(rb'\{"fastsparse": [^\0}]*\}', library.read_bytes())
    return json.loads(stamp[0]) if stamp else None
