"""`tiletune bench`."""

from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from ..core.config import Config
from ..core.errors import InputError
from ..core.results import is_estimate
from ..core.values import parse_assignments
from ..core.workload import Workload
from . import options
from .batch import run_each
from .options import open_announced_backend, open_store
from .output import JsonFlag, note, printable, stderr, stdout
from .tables import speedup_cell, table, time_cell

if TYPE_CHECKING:
    from ..backends.base import Backend
    from ..store import Store
    from ..tuner.bench import Entry

MAX_REPEATS = 1000


class _Comparison(NamedTuple):
    workload: Workload
    entries: "list[Entry]"

    def time_of(self, name: str) -> float | None:
        return next((entry.measurement.time_us for entry in self.entries if entry.name == name), None)


def bench(
    named: options.SuiteFlags,
    chip: options.ChipName = None,
    backend_name: options.BackendName = "auto",
    method: options.MethodName = None,
    device: options.Device = 0,
    cann: options.CannName = None,
    config: options.ConfigValues = None,
    repeats: Annotated[int, typer.Option(metavar="N", help="Readings of each, interleaved.")] = 5,
    as_json: JsonFlag = False,
) -> None:
    """Time configs side by side, and estimate what limits each.

    They are the default, the champion, the vendor's call and the one that --config gives.
    """
    workloads = named.workloads()
    changes = parse_assignments(config or (), "--config")
    if not 1 <= repeats <= MAX_REPEATS:
        raise InputError(f"--repeats must be between 1 and {MAX_REPEATS}")

    with open_announced_backend(backend_name, chip, device, method, cann) as backend, open_store() as store:
        from ..tuner.bench import bench as bench_workload
        from ..tuner.calls import ready

        workloads = [ready(one, backend.chip, store) for one in workloads]
        given = {one: options.changed_default(one, backend.chip, changes) for one in workloads}

        def step(workload: Workload) -> _Comparison:
            configs = {
                "default": options.changed_default(workload, backend.chip, {}),
                "champion": _champion(workload, backend, store),
                "given": given[workload] if changes else None,
            }
            present = {name: one for name, one in configs.items() if one is not None}
            with stderr().status(f"Timing {workload.op}"):
                return _Comparison(workload, bench_workload(workload, backend, present, repeats))

        def show(results: list[_Comparison]) -> None:
            for result in results:
                _print_table(result, backend)

        results = run_each(workloads, step, as_json, lambda result: _as_json(result, backend), show)
    if any(entry.config and entry.measurement.rejection for result in results for entry in result.entries):
        raise typer.Exit(1)


def _champion(workload: Workload, backend: "Backend", store: "Store") -> Config | None:
    target = backend.target(workload.op)
    if champion := store.champions.current(workload, target, backend.source):
        return champion.config
    match = store.champions.best(workload, target.chip, allow_estimates=True, kernel_hash=target.kernel_hash)
    if match is None:
        note(f"{workload} has no champion on {target.chip} yet.")
        return None
    other = match.champion
    note(
        f"{workload} has no champion on this target. Took that of {other.workload.rows} rows "
        f"({other.source}, {other.target.toolchain}, kernel {other.target.kernel_hash})."
    )
    return other.config


def _as_json(result: _Comparison, backend: "Backend") -> dict[str, Any]:
    return {
        **result.workload.to_json(),
        "chip": backend.chip.name,
        "target": backend.target(result.workload.op).to_json(),
        "source": backend.source,
        "method": backend.method,
        "results": [
            {
                "name": entry.name,
                "config": None if entry.config is None else dict(entry.config),
                "source": backend.source,
                "method": backend.method,
                "time_us": entry.measurement.time_us,
                "samples_us": list(entry.measurement.samples_us),
                "reason": str(entry.measurement.rejection) if entry.measurement.rejection else None,
                "diagnosis": entry.diagnosis and entry.diagnosis.to_json(),
            }
            for entry in result.entries
        ],
    }


def _print_table(result: _Comparison, backend: "Backend") -> None:
    title = f"{result.workload} on {backend.chip.name}"
    grid = table(title, "Which", "Config", "Time", "Speedup", unwrapped=("Which", "Time", "Speedup"))
    for entry in result.entries:
        config = "the vendor's call" if entry.config is None else entry.config.key
        if (time_us := entry.measurement.time_us) is None:
            grid.add_row(entry.name, config, "none", "")
            continue
        baselines = {name: result.time_of(name) for name in ("default", "vendor") if name != entry.name}
        grid.add_row(
            entry.name,
            config,
            time_cell(time_us, backend.source, backend.method),
            speedup_cell(time_us, **baselines),
        )
    if not is_estimate(backend.source) and all(entry.config is not None for entry in result.entries):
        grid.add_row("vendor", "the vendor's call", "not available", "")
    console = stdout()
    console.print(grid)
    for entry in result.entries:
        if entry.measurement.rejection:
            console.print(f"{entry.name}: {entry.measurement.rejection}", soft_wrap=True)
    for diagnosis in dict.fromkeys(entry.diagnosis for entry in result.entries if entry.diagnosis):
        names = " and ".join(entry.name for entry in result.entries if entry.diagnosis == diagnosis)
        console.print(f"{names}: {printable(' '.join(diagnosis.sentences()))}")
