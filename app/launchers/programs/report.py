"""The items of `check --run --json`, which a later run reads as its baseline."""

import math
from dataclasses import asdict
from typing import Any

from pydantic import BaseModel, Field

from ...compiler.compiled import digest
from ...core.diagnosis import Diagnosis
from ...operators.request import KernelRequest, Pointer
from .findings import CheckedLaunch, Finding
from .launches import LaunchShape


class Shape(BaseModel):
    grid: tuple[int, int, int]
    shapes: dict[str, tuple[int, ...]]
    scalars: dict[str, int]
    estimate_us: float | None = Field(gt=0, allow_inf_nan=False)


class Item(Shape):
    """What the gate needs of an item. Its own shape is the largest."""

    kernel: str
    location: str
    definition: str | None
    source_hash: str
    chip: str
    checked_with: str
    config: dict[str, Any]
    options: dict[str, Any]
    dtypes: dict[str, str]
    autotune_trial: bool
    overflows_by_cann: dict[str, int]
    findings: list[Finding]
    other_shapes: list[Shape]


def item_json(launch: CheckedLaunch) -> dict[str, Any]:
    """Less the compiler's verdict and what all items share."""
    seen, request, diagnosis = launch.seen, launch.seen.request, launch.diagnoses[0]
    functions = request.source.functions if request.source else ()
    largest, *others = map(_shape_json, seen.shapes, launch.diagnoses)
    return {
        "kernel": request.name,
        "location": seen.location,
        "definition": f"{functions[0].file}:{functions[0].def_line}" if functions else None,
        # Without its name and its line, so that a kernel is known again when those change.
        "source_hash": digest("".join(one.text.partition("(")[2] for one in functions)),
        "config": constants_of(request),
        "options": {name: _plain(value) for name, value in request.options.items()},
        "ignored_options": list(launch.compiled.ignored_options),
        "dtypes": dtypes_of(request),
        "autotune_trial": seen.is_trial,
        **largest,
        "diagnosis": diagnosis and diagnosis.to_json(),
        "other_shapes": others,
        "findings": [asdict(one) for one in launch.findings],
        "overflows_by_cann": dict(launch.compiled.overflows),
        "at_fault": None if launch.at_fault is None else [asdict(one) for one in launch.at_fault],
        "interpreter_error": seen.failure,
    }


def constants_of(request: KernelRequest) -> dict[str, object]:
    return {name: _plain(value) for name, value in request.arguments.items() if name in request.constexprs}


def dtypes_of(request: KernelRequest) -> dict[str, str]:
    return {name: value.dtype for name, value in request.arguments.items() if isinstance(value, Pointer)}


def _shape_json(shape: LaunchShape, diagnosis: Diagnosis | None) -> dict[str, Any]:
    return {
        "grid": list(shape.request.axes),
        "shapes": {name: list(sizes) for name, sizes in shape.tensors.items()},
        "scalars": shape.sizes,
        "estimate_us": diagnosis and diagnosis.estimate_us,
        "bound": diagnosis and diagnosis.bound,
    }


def _plain(value: object) -> object:
    is_json = isinstance(value, bool | int | str | None) or (
        isinstance(value, float) and math.isfinite(value)
    )
    return value if is_json else repr(value)
