"""`tiletune pin`, `unpin`, `rollback` and `history`"""

from dataclasses import dataclass
from typing import Annotated

import typer

from ..core.catalogue import find_spec, known_spec, spec_of, unknown_operator
from ..core.config import Config
from ..core.errors import InputError, TiletuneError
from ..core.results import timed_by
from ..core.row_ranges import spell_range
from ..core.target import Toolchain
from ..core.values import parse_assignments
from ..core.workload import Workload
from ..tuner.groups import members
from . import options
from .champion_access import ChampionAccess, InDatabase, Reply, Server, open_champions
from .output import JsonFlag, print_json, printable, stdout
from .tables import table, time_cell

Note = Annotated[str | None, typer.Option("--note", metavar="TEXT", help="Why, for the history.")]


@dataclass(frozen=True)
class _Choice(options.WorkloadFlags):
    """The flags that name one champion, and where it is."""

    chip: Annotated[str | None, typer.Option(metavar="SOC", help="Needed if several chips have one.")] = None
    champion_id: Annotated[
        int | None,
        typer.Option("--id", metavar="N", min=1, max=2**63 - 1, help="The champion's id, in place of OP."),
    ] = None
    url: Server = None

    def workload(self) -> Workload:
        if self.op is None:
            raise InputError("give an operator and --shape MxN, or a champion's --id")
        workloads = members(self.groups(Workload.named))
        if len(workloads) > 1:
            raise InputError(
                "give one --shape and one --dtype, and no range of rows: this command works on one champion"
            )
        return workloads[0]

    def champion(self, access: ChampionAccess) -> Reply:
        if self.champion_id is not None:
            if self.is_given() or self.chip:
                raise InputError("--id names the champion: leave out OP, --shape, --dtype, --attr and --chip")
            return access.get(self.champion_id)
        workload = self.workload()
        filters = workload.key, self.chip
        found = access.matching(*filters, retired=False) or access.matching(*filters, retired=True)
        if not found:
            found = [one for one in access.of_shape(workload, self.chip) if workload.may_mean(_workload(one))]
        if not found:
            if not known_spec(workload.op) and workload.op not in (stored := access.operators()):
                raise unknown_operator(workload.op, stored)
            where = f" on {self.chip}" if self.chip else ""
            raise InputError(f"{workload} has no champion{where}; `tiletune tune` makes one")
        if len(found) > 1:
            choices = "".join(
                f"\n  --id {one['id']}  {_conditions(one)}{one['workload'].removeprefix(workload.key)}"
                for one in found
            )
            raise InputError(f"{workload} has {len(found)} champions; choose one:{choices}")
        return found[0]


def pin(
    choice: _Choice,
    config: Annotated[
        list[str] | None,
        typer.Option("--config", metavar="KEY=VALUE", help="A change to the champion's config. Repeatable."),
    ] = None,
    default: Annotated[bool, typer.Option("--default", help="Start from the default rule's config.")] = False,
    measure: Annotated[
        bool, typer.Option("--measure", help="First check and time the config on this host.")
    ] = False,
    backend_name: options.BackendName = "auto",
    method: options.MethodName = None,
    device: options.Device = 0,
    cann: options.CannName = None,
    note: Note = None,
    as_json: JsonFlag = False,
) -> None:
    """Serve a config whatever tuning finds. By default it is the present champion's."""
    changes = parse_assignments(config or (), "--config")

    def wanted(champion: Reply) -> Config:
        parse = spec_of(champion["op"], import_plugins=True).parse_setting
        return Config(champion["default_config" if default else "config"]).overridden(changes, parse)

    if not measure:
        if cann is not None:
            raise InputError("--cann needs --measure")
        with open_champions(choice.url) as access:
            champion = choice.champion(access)
            body = {"config": dict(wanted(champion)) if default else changes, "note": note}
            _show(access.change(champion["id"], "pin", body), as_json)
        return
    if choice.url or choice.champion_id:
        raise InputError("--measure works on this host's target and database: leave out --url and --id")
    workload = choice.workload()
    find_spec(workload.op)
    with (
        options.open_announced_backend(backend_name, choice.chip, device, method, cann) as backend,
        options.open_store() as store,
    ):
        from ..tuner.calls import ready
        from ..tuner.try_config import try_config

        workload = ready(workload, backend.chip, store)
        stored = store.champions.find(workload, backend.target(workload.op), backend.source)
        if stored is None:
            raise InputError(
                f"{workload} has no champion on {backend.chip.name} with this host's toolchain. "
                "--chip names another chip, and `tiletune tune` makes a champion"
            )
        access = InDatabase(store)
        trial, checked = try_config(workload, wanted(access.get(stored.id)), backend, store)
        if trial.measurement.rejection:
            raise TiletuneError(f"{trial.config.key} was not pinned: {trial.measurement.rejection}")
        _show(access.pin_checked(stored.id, {"config": dict(trial.config), "note": note}, checked), as_json)


def unpin(
    choice: _Choice,
    note: Note = None,
    as_json: JsonFlag = False,
) -> None:
    """Let tuning replace a pinned champion again."""
    with open_champions(choice.url) as access:
        _show(access.change(choice.champion(access)["id"], "unpin", {"note": note}), as_json)


def rollback(
    choice: _Choice,
    pinned: Annotated[
        bool, typer.Option("--pin/--no-pin", help="Without a pin, the next tuning may undo the rollback.")
    ] = True,
    note: Note = None,
    as_json: JsonFlag = False,
) -> None:
    """Go back to the previous champion. Each call goes one further back."""
    with open_champions(choice.url) as access:
        champion = choice.champion(access)
        _show(access.change(champion["id"], "rollback", {"pin": pinned, "note": note}), as_json)


def history(
    choice: _Choice,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="How many events.")] = 20,
    as_json: JsonFlag = False,
) -> None:
    """Show what happened to a champion, newest first."""
    with open_champions(choice.url) as access:
        champion = choice.champion(access)
        events = access.history(champion["id"], limit)
    if as_json:
        print_json(events)
        return
    _show(champion, as_json=False)
    grid = table("History", "When (UTC)", "Event", "Config", "Time", unwrapped=("When (UTC)", "Time"))
    for event in events:
        reason = printable(event["note"] or "")
        grid.add_row(
            event["created_at"][:19].replace("T", "\n"),
            f"{event['kind'].replace('_', ' ')}\n{reason}".strip(),
            Config(event["config"]).key,
            time_cell(event["time_us"], event["source"], event["method"]),
        )
    stdout().print(grid)


def _show(champion: Reply, as_json: bool) -> None:
    if as_json:
        print_json(champion)
        return
    time = time_cell(champion["time_us"], champion["source"]).replace("\n", ", ")
    pin_state = "pinned" if champion["pinned"] else "not pinned"
    lines = [
        f"Champion {champion['id']}: {champion['workload']} on {_conditions(champion)}",
        f"  {Config(champion['config']).key}",
        f"  {time}, {'retired, and not served' if champion['retired'] else pin_state}",
        f"  suits {spell_range((champion['min_rows'], champion['max_rows']))} rows",
    ]
    stdout().print("\n".join(lines), soft_wrap=True)


def _workload(champion: Reply) -> Workload:
    rows, width = champion["shape"]
    return Workload(champion["op"], champion["dtype"], rows, width, tuple(sorted(champion["attrs"].items())))


def _conditions(champion: Reply) -> str:
    target = champion["target"]
    tools = Toolchain(target["triton"], target["cann"], target["compiler"])
    timing = timed_by(champion["source"], champion["method"])
    return f"{champion['chip']} ({tools}, kernel {target['kernel_hash']}, {timing})"
