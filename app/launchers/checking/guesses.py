"""Whether a call that was made for another row count by a guess is sound. The default judges."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import torch

from ...checks.guards import POISON_BYTES
from ...core.calls import is_guessed
from ...core.checked_rows import SPECIALISED_MULTIPLE
from ...core.chips import Chip
from ...core.errors import InputError, TiletuneError
from ...core.kernel_hash import kernel_hash
from ...core.workload import Workload
from ...kernels.devices import can_run, chip_of, current_device
from ..calls import call_cache
from ..calls.examples import Example
from ..calls.indexes import Growth, Recording, has_indexes
from ..calls.key import tensors_in
from ..decorated import Tuned
from ..loading import OWN_INPUTS, call_of, recording_for
from ..running import accepted_storages
from .effects import INTERPRETER, Effects, written
from .inputs import Inputs
from .runs import CannotJudge, Refused, in_interpreter, run_config

Conduct = dict[str, Any]
"""As JSON, what the default does on a call."""

_FEW = 4
"""The length at which indexes are tried."""
_MOST_ADDED = 256
_LEAST_SHARE = 0.6
"""A run that writes less than this part of what another writes has left something out."""


def why_unsound(recording: Recording) -> str | None:
    """Why no guess is made from it."""
    reason: str | None = _study(recording).get("reason")
    return reason


def growth_of(recording: Recording) -> Growth:
    return Growth(**_study(recording)["growth"])


def ensure_sound(workload: Workload, chip: Chip) -> None:
    """In a device's process. Raises `InputError` unless the default does no harm on it in the interpreter."""
    recording = recording_for(workload)
    source = workload if isinstance(recording, str) else recording.workload
    if reason := _noted(source, f"{workload.rows} rows", chip, partial(_apart, chip, _try_call, workload)):
        raise InputError(reason)


def objection(workload: Workload, inputs: Inputs, run: Effects | str) -> str | None:
    """To a guessed call, on which the default had these effects in the interpreter, or raised this error."""
    if isinstance(recording := recording_for(workload), str):
        return f"no call of {workload} can be made: {recording}"
    return _objection(recording, _study(recording).get("conduct", {}), workload.rows, inputs, run)


def _study(recording: Recording) -> dict[str, Any]:
    source, is_interpreter = recording.workload, can_run(cpu := torch.device(INTERPRETER))
    chip = chip_of(cpu if is_interpreter else current_device())
    find = partial(_try_family, source) if is_interpreter else partial(_apart, chip, _try_family, source)
    return dict(_noted(source, "family", chip, find))


def _noted(source: Workload, topic: str, chip: Chip, find: Callable[[], object]) -> Any:
    return call_cache.noted(source, f"{topic} {chip.name} {kernel_hash(source.op)}", find)


def _apart(chip: Chip, function: Callable[[Workload], object], workload: Workload) -> object:
    try:
        return in_interpreter(chip, function, workload)
    except TiletuneError as error:
        raise InputError(f"the interpreter could not try {workload}: {error}. {OWN_INPUTS}") from error


def _try_call(workload: Workload) -> str | None:
    return objection(workload, *_run(*call_of(workload)))


def _try_family(workload: Workload) -> dict[str, Any]:
    """How its indexes must grow, and whether a call with some more rows is then sound."""
    recording, (function, _) = recording_for(workload), call_of(workload)
    assert not isinstance(recording, str)
    inputs, own = _run(function, recording.example)
    if isinstance(own, str):
        return {"reason": f"the interpreter must try it at other row counts, but {own}. {OWN_INPUTS}"}
    # A guess that was stored on another host excuses no fault.
    conduct = _conduct(inputs, replace(own, faults=[]) if is_guessed(recording.example.call) else own)
    rows = recording.scaling.rows

    def tried(length: int, growth: Growth) -> Effects | str:
        inputs, run = _run(function, recording.at(length * rows.multiple, growth))
        return _objection(recording, conduct, length * rows.multiple, inputs, run) or run

    growth = _growth(recording, function, tried)
    more = min(2 * rows.length, rows.length + _MOST_ADDED)
    found = tried(more + 1, growth)
    if isinstance(found, str) and rows.length >= SPECIALISED_MULTIPLE:  # It may take only whole tiles.
        found = tried(more, growth)
    return {"reason": found if isinstance(found, str) else None, "growth": asdict(growth), "conduct": conduct}


def _growth(recording: Recording, function: Tuned, tried: Callable[[int, Growth], Effects | str]) -> Growth:
    """An index is written through if the default writes less when all its values are one."""
    if not has_indexes(recording.example):
        return Growth()
    rows, growth = recording.scaling.rows, Growth(recording.distinct())
    few = min(_FEW, max(rows.length - 1, 2))
    if isinstance(tried(few, growth), str):
        within = replace(growth, within_rows=True)
        growth = growth if isinstance(tried(few, within), str) else within

    def touched(one: Growth) -> dict[str, int]:
        inputs, run = _run(function, recording.at(few * rows.multiple, one))
        return (
            {}
            if isinstance(run, str)
            else {key: count for key, (count, _) in _filled(inputs, run, True).items()}
        )

    apart = touched(growth) if growth.distinct else {}

    def is_written_through(name: str) -> bool:
        together = touched(replace(growth, distinct=[*set(growth.distinct) - {name}], collapsed=name))
        return any(count < _LEAST_SHARE * apart.get(key, 0) for key, count in together.items())

    return replace(growth, distinct=list(filter(is_written_through, growth.distinct)))


def _run(function: Tuned, example: Example) -> tuple[Inputs, Effects | str]:
    inputs = Inputs(example, accepted_storages(function, example, INTERPRETER), POISON_BYTES[0])
    try:
        return inputs, run_config(function, function.default(example.on_meta()), inputs, INTERPRETER)
    except Refused as error:
        return inputs, f"the default config raises {error}"
    except CannotJudge as error:
        return inputs, str(error)


def _conduct(inputs: Inputs, run: Effects) -> Conduct:
    faults = [[one.kind, f"{one.kernel} {one.tensor}", one.element] for one in run.faults]
    return {
        "faults": faults,
        "pointers": run.pointers,
        "launches": run.launches,
        "filled": _filled(inputs, run),
    }


def _filled(inputs: Inputs, run: Effects, without_zeros: bool = False) -> dict[str, list[int]]:
    """For each output, how many of its elements were written, and how many it has."""
    found = {}
    for (kind, place), output in run.outputs.items():
        if kind == "storage":
            flipped = output.view(torch.uint8) ^ inputs.elements(place).view(torch.uint8)
            mask = written(flipped.view(output.dtype), 0)
        else:
            mask = written(output, inputs.poison)
            mask = mask & written(output, 0) if without_zeros else mask
        found[f"{kind} {place}"] = [int(mask.sum()), output.numel()]
    return found


def _objection(
    recording: Recording, own: Conduct, rows: int, inputs: Inputs, run: Effects | str
) -> str | None:
    scaling, is_indexed = recording.scaling, has_indexes(recording.example)
    suspects, is_other = scaling.doubts, rows != recording.workload.rows
    verb = "may not"
    if isinstance(run, str):
        problem = run
    elif found := _new_fault(own, run, is_indexed):
        problem, size = found
        sizes = {name: one.numel() * one.element_size() for name, one in tensors_in(inputs.example.on_meta())}
        if culprits := [name for name in suspects if size and sizes.get(name) == size]:
            suspects, verb = culprits, "cannot"
    elif is_other and not is_indexed and run.launches and run.launches == own.get("launches"):
        problem = f"the default config launches just what it does at {recording.workload.rows}"
    elif _leaves_rows_out(own, _filled(inputs, run)):
        problem = "the default config leaves rows unwritten"
    else:
        return None
    advice = OWN_INPUTS
    if verb != "cannot" and (numbers := scaling.followers):
        advice = f"If {' or '.join(numbers)} equals the rows by chance, record another row count. {advice}"
    elif scaling.rows.length == 1:
        advice = f"One row does not show what counts the rows, so record a call with more. {advice}"
    blamed = " or ".join(suspects or scaling.followers) or "an argument"
    return f"{blamed} {verb} follow the rows: at {rows} rows, {problem}. {advice}"


def _new_fault(own: Conduct, run: Effects, is_indexed: bool) -> tuple[str, int | None] | None:
    """One that the recorded call lacks, with the bytes of its tensor."""
    for fault in run.faults:
        if fault.kind == "out_of_bounds" or (fault.kind == "race" and is_indexed):
            size = run.pointers.get(tensor := f"{fault.kernel} {fault.tensor}")
            known = [element for *where, element in own.get("faults", ()) if where == [fault.kind, tensor]]
            # A tail that is read past moves with the end of its tensor.
            if not (
                known
                and (fault.kind == "race" or fault.element in known or size != own["pointers"].get(tensor))
            ):
                return f"with the default config, {fault}", size
    return (stray, None) if (stray := run.stray_write()) else None


def _leaves_rows_out(own: Conduct, filled: dict[str, list[int]]) -> bool:
    pairs = ((filled[key], before) for key, before in own.get("filled", {}).items() if key in filled)
    return any(size != old and count * old < _LEAST_SHARE * had * size for (count, size), (had, old) in pairs)
