"""Runs a command over its workloads, so that one that fails does not lose the others."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import typer

from ..core.errors import TiletuneError
from ..core.workload import Workload
from .output import note

Result = TypeVar("Result")


def run_each(
    workloads: Sequence[Workload], step: Callable[[Workload], Result], show: Callable[[list[Result]], None]
) -> list[Result]:
    """`show` gets what succeeded, even after an interruption. Any failure then ends in exit status 1."""
    results: list[Result] = []
    try:
        for workload in workloads:
            try:
                results.append(step(workload))
            except Exception as error:
                # An operator from a plugin can raise anything.
                kind = "" if isinstance(error, TiletuneError) else f"{type(error).__name__}: "
                note(f"error: {workload}: {kind}{error}")
    except (KeyboardInterrupt, SystemExit):
        note(f"Interrupted after {len(results)} of {len(workloads)} workloads.")
        raise
    finally:
        show(results)
    if len(results) < len(workloads):
        if len(workloads) > 1:
            note(f"error: {len(workloads) - len(results)} of {len(workloads)} workloads failed")
        raise typer.Exit(1)
    return results
