"""Bans a config that gave a wrong output, and takes its champions out of service."""

from collections.abc import Sequence

from sqlalchemy import Connection, insert, select

from ...core.results import Trial
from ..db import rows
from ..db.columns import now
from ..db.tables import IS_SERVED, bans, champions, runs
from .bans import read_bans
from .current import read_stored, record
from .revisions import lock_chip, next_revision


def retire_wrong(connection: Connection, run_id: int, trials: Sequence[Trial]) -> None:
    """Call in the transaction that stores the trials, so that no fault can part evidence from effect."""
    wrong = {
        trial.config: rejection
        for trial in trials
        if (rejection := trial.measurement.rejection) and rejection.cause == "wrong_output"
    }
    if not wrong:
        return
    run = connection.execute(select(runs).where(runs.c.id == run_id)).mappings().one()
    workload, target = rows.read_workload(run), rows.read_target(run)
    lock_chip(connection, target.chip)
    known = read_bans(connection, workload, target)
    ban = insert(bans).values(
        family_key=rows.family_key(workload), target_key=run["target_key"], run_id=run_id, created_at=now()
    )
    where = f"on {workload.rows}x{workload.width}"
    for config, rejection in wrong.items():
        if config not in known:
            connection.execute(ban.values(config=dict(config), detail=f"{rejection.detail} ({where})"))

    family = champions.c.chip == target.chip, champions.c.family_key == rows.family_key(workload), IS_SERVED
    served = map(read_stored, connection.execute(select(champions).where(*family)).mappings())
    for stored in [one for one in served if one.champion.config in wrong]:
        # Another target's champion stays, but the snapshot has to say where it is banned.
        revision = next_revision(connection, target.chip)
        if stored.champion.target == target:
            note = f"run {run_id}, {where}: {wrong[stored.champion.config]}"
            record(connection, stored.champion, "retired", revision, stored.run_id, pinned=False, note=note)
