"""Runs a command over its workloads, so that one that fails does not lose the others."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import typer

from ..core.workload import Workload
from .output import note, print_error, print_json

Result = TypeVar("Result")


def run_each(
    workloads: Sequence[Workload],
    step: Callable[[Workload], Result],
    as_json: bool,
    to_json: Callable[[Result], object],
    show: Callable[[list[Result]], None],
) -> list[Result]:
    """What succeeded is printed, even after an interruption. Any failure then ends in exit status 1."""
    results: list[Result] = []
    try:
        for workload in workloads:
            try:
                results.append(step(workload))
            except Exception as error:
                print_error(error, workload)
    except KeyboardInterrupt:
        note(f"Interrupted after {len(results)} of {len(workloads)} workloads.")
        raise
    finally:
        if as_json:
            print_json([to_json(result) for result in results])
        elif results:
            show(results)
    if len(results) < len(workloads):
        if len(workloads) > 1:
            note(f"error: {len(workloads) - len(results)} of {len(workloads)} workloads failed")
        raise typer.Exit(1)
    return results
