"""`tiletune doctor`: what this host can do, and how to fix what it cannot."""

import contextlib
import platform
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from ..backends.host import Finding
from ..backends.registry import NAMES, find_backend, find_method
from ..backends.self_test import Examination, examine
from ..core.errors import TiletuneError
from ..core.target import package_version
from .bundle import Bundle
from .options import MethodName, open_store
from .output import JsonFlag, note, print_json, printable, stdout


def doctor(
    backend: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help=f"Examine only one of {', '.join(NAMES)}, and fail if it cannot run."
        ),
    ] = None,
    method: MethodName = None,
    device: Annotated[int, typer.Option(min=0, help="The device to try.")] = 0,
    bundle: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Compare the methods too, and zip the profiler's files, logs and versions.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say what this host can do, and how to fix what it cannot.

    Each backend that is installed compiles, checks and times one small kernel. On a device, it then
    launches and checks each built-in operator. The exit status is 1 if no backend can run, if an operator
    fails, or if the database cannot be opened.
    """
    if backend is None:
        specs = [find_method(method)] if method else [find_backend(name) for name in NAMES]
    else:
        specs = [find_backend(backend, method)]
    with Bundle(bundle) if bundle else contextlib.nullcontext() as files:
        report = _report([examine(spec, device, files.folder if files else None) for spec in specs])
        if files:
            files.write("doctor.json", report)
    if as_json:
        print_json(report)
    else:
        _print(report)
    if bundle:
        note(f"Wrote {printable(str(bundle))}. Read it before you share it: it names this host.")
    raise typer.Exit(0 if report["ok"] else 1)


def _report(examined: list[Examination]) -> dict[str, Any]:
    backends = [
        {
            "name": one.spec.name,
            "method": one.spec.method,
            "ok": all(finding.ok for finding in one.findings),
            "chip": one.chip,
            "findings": [_as_json(finding) for finding in one.findings],
            "operators": [_as_json(finding) for finding in one.operators],
            "comparison": one.comparison and one.comparison.to_json(),
        }
        for one in examined
    ]
    database = _database()
    usable = [one["name"] for one in backends if one["ok"]]
    operators_run = all(finding.ok for one in examined for finding in one.operators)
    return {
        "ok": bool(usable) and operators_run and database.ok,
        "tiletune": package_version("tiletune"),
        "python": platform.python_version(),
        "usable": usable,
        "backends": backends,
        "database": _as_json(database),
    }


def _database() -> Finding:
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
        failed = [one for one in backend["operators"] if not one["ok"]]
        state = "ready" if backend["ok"] else "not available"
        if backend["ok"] and failed:
            state += f", except for {', '.join(one['name'] for one in failed)}"
        console.print(f"\n{backend['name']} ({find_backend(backend['name']).purpose}): {state}", style="bold")
        for finding in backend["findings"]:
            show(finding)
        if passed := len(backend["operators"]) - len(failed):
            show({"ok": True, "detail": f"{passed} operators compiled, ran and matched their references"})
        for finding in failed:
            show(finding)
        if backend["comparison"]:
            console.print(f"      {backend['comparison']['summary']}", soft_wrap=True)
    console.print("\ndatabase", style="bold")
    show(report["database"])
    if report["usable"]:
        console.print(f"\nThis host can tune with: {', '.join(report['usable'])}.")
    else:
        console.print("\nThis host cannot tune this way yet. `tiletune serve` needs only the database.")
