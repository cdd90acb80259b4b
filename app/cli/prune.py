"""`tiletune prune`"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..core.chips import chip_name
from .options import open_store
from .output import JsonFlag, print_json, printable, stdout
from .tables import table

if TYPE_CHECKING:
    from ..store.champions.expiry import Expired


def prune(
    older_than: Annotated[
        int, typer.Option(metavar="DAYS", help="Keep everything that is newer than this.")
    ] = 90,
    chip: Annotated[str | None, typer.Option(metavar="SOC", help="Only this chip's evidence.")] = None,
    expired_too: Annotated[
        bool, typer.Option("--expired", help="Expired champions too. Hosts that report nothing lose them.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the rows, and remove nothing.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Remove old runs, jobs and nightly runs.

    Champions stay, with the evidence that they need. Servers and workers may keep running.
    """
    only = None if chip is None else chip_name(chip)
    with open_store() as store:
        pruned = store.pruner.prune(older_than, only, dry_run, expired_too)
        database = store.database.name
    if as_json:
        expired = [one for name, found in pruned.expired.items() for one in _expired_json(name, found)]
        before = pruned.before.isoformat()
        print_json({"dry_run": dry_run, "before": before, "rows": pruned.rows, "expired": expired})
        return
    say = stdout().print
    for name, found in pruned.expired.items():
        for what in sorted(
            [f"{tools} ({source})" for source, tools in found.toolchains]
            + [f"kernel source {code} of {op} ({source})" for source, op, code in found.kernels]
        ):
            say(printable(f"Expired on {name}: {what}."), soft_wrap=True)
    if not expired_too and any(one.toolchains or one.kernels for one in pruned.expired.values()):
        say("Their champions stay, for hosts that report nothing. --expired removes them.", soft_wrap=True)
    subject = f"from before {pruned.before:%Y-%m-%d} in {database}"
    if not any(pruned.rows.values()):
        say(f"There is nothing to remove {subject}.", soft_wrap=True)
        return
    counts = table("", "Table", "Rows")
    for name, count in pruned.rows.items():
        counts.add_row(name, f"{count:,}")
    say(counts)
    say(f"{'Would remove' if dry_run else 'Removed'} these rows {subject}.", soft_wrap=True)


def _expired_json(chip: str, expired: "Expired") -> list[dict[str, Any]]:
    toolchains = sorted(expired.toolchains, key=str)
    return [
        *({"chip": chip, "source": source, "toolchain": asdict(tools)} for source, tools in toolchains),
        *(
            {"chip": chip, "source": source, "op": op, "kernel_hash": code}
            for source, op, code in sorted(expired.kernels)
        ),
    ]
