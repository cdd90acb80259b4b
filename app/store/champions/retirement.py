"""Takes a champion out of service once its config gives a wrong output."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from ...core.results import Trial
from ..db import rows
from ..db.queries import equalities
from ..db.tables import IS_SERVED, champions, runs
from .records import read_stored, record
from .revisions import next_revision


def retire_wrong(connection: Connection, run_id: int, trials: Sequence[Trial]) -> None:
    """Call in the transaction that stores the trials, so that no fault can part evidence from effect.

    The same config goes for the workload's other row counts too, or it would be served as their nearest.
    """
    wrong = {
        trial.config: rejection
        for trial in trials
        if (rejection := trial.measurement.rejection) and rejection.cause == "wrong_output"
    }
    if not wrong:
        return
    run = connection.execute(select(runs).where(runs.c.id == run_id)).mappings().one()
    workload = rows.read_workload(run)
    same = {name: run[name] for name in ("chip", "target_key", "source")}
    family = select(champions).where(
        IS_SERVED, *equalities(champions, family_key=rows.family_key(workload), **same)
    )
    own = connection.execute(family.where(champions.c.workload_key == workload.key)).mappings().first()
    if own is None or (config := rows.read_champion(own).config) not in wrong:
        return
    revision = next_revision(connection, run["chip"])
    reason = f"run {run_id}, on {workload.rows}x{workload.width}: {wrong[config]}"
    # Read again under the chip's lock, since another run may have promoted meanwhile.
    for stored in map(read_stored, connection.execute(family).mappings().all()):
        if stored.champion.config == config:
            record(connection, stored.champion, "retired", revision, stored.run_id, pinned=False, note=reason)
