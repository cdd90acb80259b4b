"""The flags that several commands share, and what they come to."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..backends.registry import METHODS, NAMES
from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import InputError
from ..core.results import is_estimate
from ..core.values import parse_assignments
from ..core.workload import Workload
from ..tuner.groups import Create, Group, members
from ..tuner.suite import expand_groups, load_groups
from .output import note

if TYPE_CHECKING:
    from ..backends.base import Backend
    from ..settings import Settings
    from ..store import Store

ChipName = Annotated[
    str | None, typer.Option("--chip", metavar="SOC", help="Such as Ascend910B3. Default: the device's.")
]
CannName = Annotated[
    str | None,
    typer.Option(
        "--cann", metavar="VERSION", help="With no device, judge as this CANN's compiler does, such as 8.5."
    ),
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


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees a parameter that is a dataclass as that class's fields, and the command gets an instance."""
    declared = inspect.signature(command).parameters
    groups: dict[str, Any]
    groups = {name: one.annotation for name, one in declared.items() if is_dataclass(one.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flags = [flag for name, one in declared.items() for flag in members.get(name, {name: one}).values()]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        built = {name: groups[name](*map(given.pop, members[name])) for name in groups}
        command(**built, **given)

    signature = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in flags])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in flags}
    return run


@dataclass(frozen=True)
class WorkloadFlags:
    op: Annotated[str | None, typer.Argument(metavar="OP", help="An operator that `tiletune ops` lists.")] = (
        None
    )
    shapes: Annotated[
        list[str] | None,
        typer.Option(
            "--shape", metavar="MxN", help="Rows by reduced width, or A..BxN for a range of rows. Repeatable."
        ),
    ] = None
    dtypes: Annotated[
        list[str] | None,
        typer.Option(
            "--dtype",
            metavar="DTYPE",
            help="fp16 (default), bf16 or fp32, or any for your own kernel. Repeatable.",
        ),
    ] = None
    attrs: Annotated[
        list[str] | None,
        typer.Option("--attr", metavar="KEY=VALUE", help="An operator's attribute. Repeatable."),
    ] = None

    def is_given(self) -> bool:
        return bool(self.op is not None or self.shapes or self.dtypes or self.attrs)

    def workloads(self) -> list[Workload]:
        return members(self.groups())

    def groups(self, create: Create = Workload.create) -> list[Group]:
        if self.op is None:
            raise InputError(
                "give an operator and --shape MxN, or --suite. `tiletune ops` lists the operators"
            )
        if not self.shapes:
            raise InputError("--shape is missing: give rows by reduced width, such as --shape 4096x1024")
        attrs = parse_assignments(self.attrs or (), "--attr")
        return expand_groups(self.op, self.shapes, self.dtypes or (), attrs, create)


@dataclass(frozen=True)
class SuiteFlags(WorkloadFlags):
    suite: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="`quick` or a TOML file, in place of OP.")
    ] = None

    def groups(self, create: Create = Workload.create) -> list[Group]:
        if self.suite is not None and self.is_given():
            raise InputError("--suite names its own workloads: leave out OP, --shape, --dtype and --attr")
        return super().groups(create) if self.suite is None else load_groups(self.suite)


def changed_default(workload: Workload, chip: Chip, changes: Mapping[str, str]) -> Config:
    """The default config with a user's changes. Raises `InputError` if the operator cannot launch it."""
    from ..operators.protocol import tunable_of

    operator = tunable_of(workload.op)
    try:
        config = operator.default(workload, chip).overridden(changes, operator.spec.parse_setting)
        operator.requests(workload, config, chip)
    except InputError as error:
        raise InputError(f"{workload}: {error}") from error
    return config


def open_store(url: str | None = None, settings: "Settings | None" = None) -> "Store":
    """Imported only now, so that a command without a database starts fast."""
    from .. import store

    return store.open_store(url, settings=settings)


def open_announced_backend(
    name: str, chip: str | None, device: int, method: str | None, cann: str | None = None
) -> "Backend":
    from ..backends.selection import open_backend

    backend = open_backend(name, chip, device, method, cann)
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
