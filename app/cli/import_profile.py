"""`tiletune import`: a model's profile as demand."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Column, Table

from ..core.chips import chip_name
from ..core.errors import InputError
from ..core.usage import Usage, model_name, summed
from ..profiles.folder import Found, read_profiles
from ..profiles.reader import NO_OPERATOR, TRITON_KERNEL, Profile
from ..profiles.tensors import NO_SHAPES
from ..tuner import suite
from .output import JsonFlag, note, print_json, printable, stdout

HOW_TO_RECORD = (
    "Record it again at level 1. With torch_npu.profiler.profile, pass experimental_config="
    "torch_npu.profiler._ExperimentalConfig(profiler_level=torch_npu.profiler.ProfilerLevel.Level1); "
    "with msprof, pass --task-time=l1"
)
HOW_TO_TUNE_TRITON = (
    "To tune a Triton kernel, put tiletune.tunable on its launcher, and run the model with "
    "`tiletune tune --run 'COMMAND'`."
)
_SHORT_REASONS = {
    NO_OPERATOR: "no such operator",
    TRITON_KERNEL: "probably Triton",
}


def import_(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="FILE|FOLDER",
            help="An op_summary or kernel_details CSV file, a profiler's database, or a folder above some.",
        ),
    ],
    chip: Annotated[
        str | None,
        typer.Option("--chip", metavar="SOC", help="The chip that it counts for. Default: every chip."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Leave the database alone.")] = False,
    again: Annotated[
        bool, typer.Option("--again", help="Add the calls even if this profile was imported before.")
    ] = False,
    suite_out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the workloads as a suite, for `tune --suite`.")
    ] = None,
    as_json: JsonFlag = False,
    model: Annotated[
        str | None, typer.Option("--model", metavar="NAME", help="The model that the calls count for.")
    ] = None,
) -> None:
    """Turn a model's profile into demand."""
    chip = None if chip is None else chip_name(chip)
    model = None if model is None else model_name(model)
    found = read_profiles(path)
    usages = summed(usage for profile in found.profiles for usage in profile.usages.values())
    usages.sort(key=lambda usage: (-usage.profiled_us, -usage.calls, usage.workload.key))
    notes = _reading_notes(found)
    if suite_out is not None:
        notes.append(_write_suite(suite_out, usages, found))
    stored: set[Path] = set()
    if usages and not dry_run:
        stored = _store(found.profiles, chip, model, again, notes)

    skipped = _skipped(found.profiles)
    is_level_1 = any(profile.is_level_1 for profile in found.profiles)
    if as_json:
        print_json(
            {
                "workloads": [
                    {**usage.workload.to_json(), "calls": usage.calls, "profiled_time_us": usage.time_us}
                    for usage in usages
                ],
                "skipped": skipped,
                "chip": chip,
                "model": model,
                "files": _files(found, stored),
                "notes": notes,
            }
        )
    elif is_level_1:
        _print(usages, skipped)
    if not is_level_1:
        raise InputError(f"{path} records no tensor shapes. {HOW_TO_RECORD}")
    for message in notes:
        note(printable(message))
    if not usages:
        note("It holds no call that tiletune can tune, so nothing was stored.")
    elif dry_run:
        note("A dry run: nothing was stored.")
    elif stored:
        command = f"tiletune tune --demand --chip {chip or 'SOC'}"
        note(f"Stored as demand for {chip or 'every chip'}. `{command}` tunes it.")


def _reading_notes(found: Found) -> list[str]:
    notes = [f"{path} was left out: it is the same run as {taken}." for path, taken in found.repeats]
    notes += [f"{path} was left out: it holds no device task." for path in found.without_tasks]
    if shapeless := [str(profile.path) for profile in found.profiles if not profile.is_level_1]:
        notes.append(f"No tensor shapes are recorded in {', '.join(shapeless)}. {HOW_TO_RECORD}.")
    reasons = {reason for profile in found.profiles if profile.is_level_1 for _, reason in profile.skipped}
    if NO_SHAPES in reasons:
        notes.append("A kernel in a captured graph may have no shapes at any level: profile an eager step.")
    if TRITON_KERNEL in reasons:
        notes.append(HOW_TO_TUNE_TRITON)
    return notes + sorted({text for profile in found.profiles for text in profile.assumptions})


def _write_suite(path: Path, usages: list[Usage], found: Found) -> str:
    if not usages:
        return f"{path} was not written: a suite needs a workload."
    kept = [usage.workload for usage in usages[: suite.MAX_WORKLOADS]]
    try:
        read = [*(profile.path for profile in found.profiles), *(repeat for repeat, _ in found.repeats)]
        if path.exists() and any(map(path.samefile, read)):
            raise InputError("it is the profile itself")
        suite.write_suite(path, kept)
    except (OSError, InputError) as error:
        raise InputError(f"--suite-out {path}: {getattr(error, 'strerror', error)}") from error
    which = f", the {len(kept)} most costly workloads" if len(kept) < len(usages) else ""
    return f"Wrote the suite {path}{which}."


def _store(
    profiles: list[Profile], chip: str | None, model: str | None, again: bool, notes: list[str]
) -> set[Path]:
    from ..store import open_store
    from ..store.demand.counts import MAX_WORKLOADS

    stored = set()
    with open_store() as store:
        for profile in (profile for profile in profiles if profile.usages):
            name = str(profile.path.absolute())
            outcome = store.demand.add_profile(
                chip, profile.usages.values(), profile.fingerprint, name, again, model
            )
            if earlier := outcome.earlier:
                notes.append(
                    f"{profile.path} was not added: it was already imported on "
                    f"{earlier.created_at:%Y-%m-%d %H:%M} UTC for {earlier.chip or 'every chip'}, "
                    f"as {earlier.name}. --again adds it anyway."
                )
                continue
            stored.add(profile.path)
            if outcome.dropped:
                notes.append(
                    f"{len(outcome.dropped)} workloads of {profile.path} were not kept: demand holds its "
                    f"limit of {MAX_WORKLOADS}, none of them less costly."
                )
    return stored


def _skipped(profiles: list[Profile]) -> list[dict[str, Any]]:
    counts = sum((profile.skipped for profile in profiles), Counter[tuple[str, str]]())
    times = {key: sum(profile.skipped_us.get(key, 0.0) for profile in profiles) for key in counts}
    total_us = sum(profile.total_us for profile in profiles)
    return [
        {
            "type": key[0],
            "calls": counts[key],
            "reason": key[1],
            "total_us": round(times[key], 3),
            "share": times[key] / total_us if total_us else None,
        }
        for key in sorted(counts, key=lambda key: (-times[key], -counts[key], key))
    ]


def _files(found: Found, stored: set[Path]) -> list[dict[str, Any]]:
    same_runs = [*((profile.path, None) for profile in found.profiles), *found.repeats]
    return [
        {"path": str(path), "stored": path in stored, "same_run_as": same and str(same)}
        for path, same in same_runs
    ]


def _print(usages: list[Usage], skipped: list[dict[str, Any]]) -> None:
    console = stdout()
    if usages:
        numbers = (Column(name, justify="right", no_wrap=True) for name in ("calls", "profiled us per call"))
        table = Table(Column("workload", overflow="fold"), *numbers, box=box.SIMPLE_HEAD, pad_edge=False)
        for usage in usages:
            table.add_row(
                usage.workload.key, str(usage.calls), "-" if usage.time_us is None else f"{usage.time_us:.2f}"
            )
        console.print(table)
    if skipped:
        share = Column("time", justify="right", no_wrap=True)
        kind, reason = Column("skipped type (calls)", overflow="fold"), Column("because", overflow="fold")
        table = Table(kind, share, reason, box=box.SIMPLE_HEAD, pad_edge=False)
        for item in skipped:
            table.add_row(
                printable(f"{item['type']} ({item['calls']})"),
                "-" if item["share"] is None else f"{item['share']:.1%}",
                printable(_SHORT_REASONS.get(item["reason"], item["reason"])),
            )
        console.print(table)
