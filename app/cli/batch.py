"""Runs a command over its workloads, so that one that fails does not lose the others."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import typer

from ..core.workload import Workload
from ..tuner.groups import Group, spell_group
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
    groups = [(workload,) for workload in workloads]
    return run_groups(groups, lambda group, _: [step(group[0])], as_json, to_json, show)


def run_groups(
    groups: Sequence[Group],
    step: Callable[[Group, Callable[[Workload, Exception], None]], list[Result]],
    as_json: bool,
    to_json: Callable[[Result], object],
    show: Callable[[list[Result]], None],
) -> list[Result]:
    """`step` also gets a function to call for a workload that fails while the rest of its group go on."""
    results: list[Result] = []
    failed: list[Workload] = []

    def fail(workload: Workload, error: Exception) -> None:
        print_error(error, workload)
        failed.append(workload)

    total = sum(map(len, groups))
    try:
        for group in groups:
            try:
                results += step(group, fail)
            except Exception as error:
                print_error(error, spell_group(group))
                failed += group
    except KeyboardInterrupt:
        note(f"Interrupted after {len(results)} of {total} workloads.")
        raise
    finally:
        if as_json:
            print_json([to_json(result) for result in results])
        elif results:
            show(results)
    if failed:
        if total > 1:
            note(f"error: {len(failed)} of {total} workloads failed")
        raise typer.Exit(1)
    return results
