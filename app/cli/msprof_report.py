"""`tiletune msprof-report`: the launches in an existing `msprof op` output folder."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Table

from ..backends.msprof.output import Reading, find_runs, read_run
from ..core.errors import InputError, quoted
from .output import JsonFlag, note, print_json, printable, stdout


def msprof_report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="What --output named, or one OPPROF_* folder inside it.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Read an existing `msprof op` output folder."""
    launches = [_launch(run, reading) for run, reading in _readings(folder)]
    if as_json:
        print_json(launches)
    else:
        stdout().print(_table(launches))
    for launch in launches:
        label = printable(f"{launch['kernel']} launch {launch['index']}")
        if launch["problem"]:
            note(f"{label} has no time: {printable(launch['problem'])}")
        elif launch["down_clocked"]:
            note(f"{label} ran at {launch['current_mhz']:g} of {launch['rated_mhz']:g} MHz: raise --warm-up")


def _readings(folder: Path) -> list[tuple[Path, Reading]]:
    if not folder.is_dir():
        problem = "is a file: give the folder that holds it" if folder.exists() else "does not exist"
        raise InputError(f"{quoted(str(folder))} {problem}")
    runs = find_runs(folder)
    readings = [(run, reading) for run in runs for reading in read_run(run)]
    if not readings:
        raise InputError(f"no OpBasicInfo CSV file in {quoted(str(folder))}. {_likely_cause(folder, runs)}")
    if all(reading.problem for _, reading in readings):
        first = printable(readings[0][1].problem or "")
        raise InputError(f"no launch in {quoted(str(folder))} has a time: {first}")
    return readings


def _likely_cause(folder: Path, runs: list[Path]) -> str:
    if any((run / "simulator").is_dir() for run in runs):
        return "It comes from `msprof op simulator`, which records no task duration"
    if runs != [folder]:
        return "msprof captured nothing: see its log, and check --kernel-name"
    if any(
        any(folder.glob(pattern)) for pattern in ("PROF_*", "*_ascend_pt", "*op_summary*", "kernel_details*")
    ):
        return "It holds a profile of a whole model, not the output of `msprof op`"
    return "Give the folder that `msprof op --output` named, or an OPPROF_* folder"


def _launch(run: Path, reading: Reading) -> dict[str, Any]:
    return {
        "kernel": reading.kernel,
        "index": reading.index,
        "time_us": reading.time_us,
        "source": "msprof",
        "method": "op",
        "run": run.resolve().name,
        "device": reading.device,
        "block_dim": reading.block_dim,
        "current_mhz": reading.current_mhz,
        "rated_mhz": reading.rated_mhz,
        "down_clocked": reading.down_clocked,
        "pipe_utilisation": reading.pipes,
        "problem": reading.problem,
    }


def _table(launches: list[dict[str, Any]]) -> Table:
    names = [key for key in ("run", "device") if len({launch[key] for launch in launches}) > 1]
    table = Table(box=box.SIMPLE_HEAD, caption="source: msprof", caption_justify="left")
    for heading in (*names, "kernel"):
        table.add_column(heading, overflow="fold")
    for heading in ("index", "time (us)", "blocks", "MHz", "busiest pipe"):
        table.add_column(heading, justify="right", no_wrap=True)
    for launch in launches:
        pipes = launch["pipe_utilisation"]
        busiest = pipes and max(pipes, key=pipes.get)
        table.add_row(
            *(printable(str(launch[key])) for key in (*names, "kernel", "index")),
            *(
                "-" if launch[key] is None else format(launch[key], style)
                for key, style in (("time_us", ".2f"), ("block_dim", "d"), ("current_mhz", "g"))
            ),
            f"{busiest} {pipes[busiest]:.0%}" if pipes else "-",
        )
    return table
