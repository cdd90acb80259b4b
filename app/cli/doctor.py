"""`tiletune doctor`: what this host can do, and how to fix what it cannot."""

import platform
import time
from dataclasses import asdict
from typing import Annotated, Any

import typer

from ..backends import host
from ..backends.base import Backend
from ..backends.host import Finding
from ..backends.selection import open_backend
from ..core.errors import HostError, InputError, TiletuneError, unknown
from ..core.target import package_version
from ..core.workload import Workload
from .output import JsonFlag, print_json, stdout

_PURPOSES = {
    "msprof": "measures on an Ascend NPU",
    "cuda": "measures on an NVIDIA GPU",
    "offline": "compiles for Ascend and estimates, with no device",
}
_TRIAL_SECONDS = 600.0
_TRIAL_FIXES = {
    "msprof": "see that `npu-smi info` lists the device, and that torch, torch_npu, triton-ascend and CANN "
    "are a matched set",
    "cuda": "see that `nvidia-smi` lists the GPU, and that torch is a CUDA build",
    "offline": "install the offline extra in a fresh Python 3.11 environment, as `make setup` does",
}


def doctor(
    backend: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Examine only msprof, cuda or offline, and fail if it cannot run."),
    ] = None,
    device: Annotated[int, typer.Option(min=0, help="The device to try.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Say what this host can do, and how to fix what it cannot.

    Each backend that is installed compiles, checks and times one small kernel. The exit status is 1 if
    none can, or if the database cannot be opened.
    """
    names = list(_PURPOSES) if backend is None else [backend.strip().lower()]
    if names[0] not in _PURPOSES:
        raise unknown("backend", backend, _PURPOSES)
    backends = [_examine(name, device) for name in names]
    database = _database()
    usable = [one["name"] for one in backends if one["ok"]]
    report = {
        "ok": bool(usable) and database.ok,
        "tiletune": package_version("tiletune"),
        "python": platform.python_version(),
        "usable": usable,
        "backends": backends,
        "database": _as_json(database),
    }
    if as_json:
        print_json(report)
    else:
        _print(report)
    raise typer.Exit(0 if report["ok"] else 1)


def _examine(name: str, device: int) -> dict[str, Any]:
    findings = list(host.findings(name))
    chip = None
    if all(finding.ok for finding in findings):
        try:
            with open_backend(name, device=device) as backend:
                chip = backend.chip.name
                findings.append(Finding("trial", _trial(backend)))
        except InputError as error:
            findings.append(Finding("trial", str(error), "choose another --device"))
        except Exception as error:  # A broken installation fails in any way it likes.
            cause = str(error) if isinstance(error, TiletuneError) else f"{type(error).__name__}: {error}"
            findings.append(Finding("trial", cause, _TRIAL_FIXES[name]))
    return {
        "name": name,
        "ok": all(finding.ok for finding in findings),
        "chip": chip,
        "findings": [_as_json(finding) for finding in findings],
    }


def _trial(backend: Backend) -> str:
    from ..kernels.operator import load_operator

    workload = Workload.create("rms_norm", "fp16", (64, 1024))
    configs = [load_operator(workload.op).default(workload, backend.chip)]
    deadline = time.monotonic() + _TRIAL_SECONDS
    rejection = backend.screen(workload, configs, deadline)[0].rejection
    rejection = rejection or backend.check(workload, configs, deadline)[0]
    if rejection is None:
        (measurement,) = backend.measure(workload, configs, 1, deadline)
        if measurement.time_us is not None:
            return (
                f"{workload} compiled for {backend.chip.name}, matched its reference and took "
                f"{measurement.time_us:.2f} us (source: {backend.source})"
            )
        rejection = measurement.rejection
    raise HostError(f"{workload} failed with its default config: {rejection}")


def _database() -> Finding:
    from ..store import open_store

    try:
        with open_store() as store:
            return Finding("database", store.database.name)
    except TiletuneError as error:
        fix = "set TILETUNE_DATABASE_URL to an SQLite file that you can write or a running PostgreSQL server"
        return Finding("database", str(error), fix)


def _as_json(finding: Finding) -> dict[str, Any]:
    return {"ok": finding.ok, **asdict(finding)}


def _print(report: dict[str, Any]) -> None:
    console = stdout()

    def show(finding: dict[str, Any]) -> None:
        # Unwrapped, so that a command can be copied.
        console.print(f"  {'ok' if finding['ok'] else 'NO'}  {finding['detail']}", soft_wrap=True)
        if not finding["ok"]:
            console.print(f"      fix: {finding['fix']}", style="yellow", soft_wrap=True)

    console.print(f"tiletune {report['tiletune']} on Python {report['python']}")
    for backend in report["backends"]:
        state = "ready" if backend["ok"] else "not available"
        console.print(f"\n{backend['name']} ({_PURPOSES[backend['name']]}): {state}", style="bold")
        for finding in backend["findings"]:
            show(finding)
    console.print("\ndatabase", style="bold")
    show(report["database"])
    if report["usable"]:
        console.print(f"\nThis host can tune with: {', '.join(report['usable'])}.")
    else:
        console.print("\nThis host cannot tune this way yet. `tiletune serve` needs only the database.")
