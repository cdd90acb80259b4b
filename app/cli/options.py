"""The flags that several commands share, and what they come to."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from ..backends.registry import METHODS, NAMES
from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import InputError
from ..core.results import is_estimate
from ..core.values import parse_assignments
from ..core.workload import Workload
from ..tuner.suite import expand, load_suite
from .output import note

if TYPE_CHECKING:
    from ..backends.base import Backend

Op = Annotated[str | None, typer.Argument(metavar="OP", help="An operator that `tiletune ops` lists.")]
Shapes = Annotated[
    list[str] | None, typer.Option("--shape", metavar="MxN", help="Rows by reduced width. Repeatable.")
]
Dtypes = Annotated[
    list[str] | None,
    typer.Option("--dtype", metavar="DTYPE", help="fp16 (default), bf16 or fp32. Repeatable."),
]
Attrs = Annotated[
    list[str] | None, typer.Option("--attr", metavar="KEY=VALUE", help="An operator's attribute. Repeatable.")
]
Suite = Annotated[
    str | None, typer.Option("--suite", metavar="NAME|FILE", help="`quick` or a TOML file, in place of OP.")
]
ChipName = Annotated[
    str | None, typer.Option("--chip", metavar="SOC", help="Such as Ascend910B3. Default: the device's.")
]
BackendName = Annotated[
    str, typer.Option("--backend", metavar="NAME", help=f"One of auto, {', '.join(NAMES)}.")
]
MethodName = Annotated[
    str | None,
    typer.Option(
        "--method", metavar="NAME", help=f"How msprof times: {' or '.join(METHODS)}. Default: {METHODS[0]}."
    ),
]
Device = Annotated[int, typer.Option("--device", metavar="N", help="The device's number on this host.")]
ConfigValues = Annotated[
    list[str] | None,
    typer.Option("--config", metavar="KEY=VALUE", help="A change to the default config. Repeatable."),
]


def read_workloads(
    op: str | None,
    shapes: list[str] | None,
    dtypes: list[str] | None,
    attrs: list[str] | None,
    suite: str | None,
) -> list[Workload]:
    if suite is not None:
        if op is not None or shapes or dtypes or attrs:
            raise InputError("--suite names its own workloads: leave out OP, --shape, --dtype and --attr")
        return load_suite(suite)
    if op is None:
        raise InputError("give an operator and --shape MxN, or --suite. `tiletune ops` lists the operators")
    if not shapes:
        raise InputError("--shape is missing: give rows by reduced width, such as --shape 4096x1024")
    return expand(op, shapes, dtypes or (), parse_assignments(attrs or (), "--attr"))


def changed_default(workload: Workload, chip: Chip, changes: Mapping[str, str]) -> Config:
    """The default config with a user's changes. Raises `InputError` if the operator cannot launch it."""
    from ..kernels.operator import load_operator

    operator = load_operator(workload.op)
    try:
        config = operator.default(workload, chip).overridden(changes)
        operator.plan(workload, config, chip)
    except InputError as error:
        raise InputError(f"{workload}: {error}") from error
    return config


def open_announced_backend(name: str, chip: str | None, device: int, method: str | None) -> "Backend":
    from ..backends.selection import open_backend

    backend = open_backend(name, chip, device, method)
    chosen = " (chosen by auto)" if name.strip().lower() == "auto" else ""
    by = f" by {backend.method}" if backend.method else ""
    note(f"Backend: {backend.name}{chosen}{by}, for {backend.chip.name} with {backend.toolchain}.")
    if backend.chip.assumed:
        note(backend.chip.assumed)
    if is_estimate(backend.source):
        if chip is None:
            note(f"With no device in use and no --chip, took {backend.chip.name}.")
        note("Times are estimates from the compiled code. Nothing runs on a device.")
        if backend.chip.family == "950":
            note("For a 950 they are uncalibrated: the model was fitted to timings from other chips.")
    return backend
