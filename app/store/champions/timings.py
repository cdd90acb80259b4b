"""A workload's served time, night after night, whichever champion and toolchain it came from."""

from dataclasses import dataclass, replace

from sqlalchemy import select

from ...core.config import Config
from ...core.results import Champion, Method, Source
from ...core.target import Target
from ...core.workload import Workload
from ..db import rows
from ..db.queries import equalities
from ..db.resource import Resource
from ..db.tables import champion_events, champions
from ..pool.tables import regressions
from .bans import read_bans
from .current import StoredChampion, read_stored, record
from .history import OUT_OF_SERVICE
from .regressions import TIMED_EVENTS, read_regression, target_order
from .revisions import next_revision


@dataclass(frozen=True)
class Timing:
    time_us: float
    target: Target
    config: Config


class Timings(Resource):
    def champions(
        self, chip: str, source: Source, workload: Workload | None = None, retired: bool = False
    ) -> list[StoredChampion]:
        """Of every target, the one that was timed longest ago first."""
        only = equalities(champions, chip=chip, source=source, workload_key=workload and workload.key)
        query = select(champions).where(*only, champions.c.retired == retired).order_by(champions.c.revision)
        return self._all(query, read_stored)

    def recent(
        self, workload: Workload, target: Target, source: Source, limit: int, method: Method | None
    ) -> list[Timing]:
        """What a time on `target` is judged by: those by one method, on it or older targets, oldest first.

        They start anew where a person accepted a slowdown or chose another config. The times of a config
        that proved wrong are left out. So is a restored time that may be older than an accepted slowdown.
        """
        same = {"workload_key": workload.key, "chip": target.chip, "source": source}
        event, own_key = champion_events.c, rows.target_key(target)
        only = equalities(regressions, **same, method=method, resolution="accepted")
        accepted = select(regressions).where(*only).order_by(regressions.c.id.desc())
        query = (
            select(*event["kind", "config", "time_us", "method"], champions.c.target_key)
            .join_from(champion_events, champions)
            .where(*equalities(champions, **same), event.kind.not_in((*OUT_OF_SERVICE, "unbanned")))
        )
        timings: list[Timing] = []
        configs: dict[Target, Config] = {}
        with self._database.reading() as connection:
            order = target_order(connection, workload, target.chip, source)
            slowdowns = map(read_regression, connection.execute(accepted).mappings().all())
            if known := next((one for one in slowdowns if order(one.target) <= order(target)), None):
                before = query.where(event.created_at < known.closed_at, champions.c.target_key == own_key)
                last = connection.execute(before.order_by(event.id.desc()).limit(1)).first()
                # After a rollback, the accepted time is of a config that is no longer served.
                if not last or last.kind in TIMED_EVENTS or last.config == known.latest_config:
                    timings = [Timing(known.latest_us, known.target, known.latest_config)]
                configs = dict.fromkeys((known.target, target), known.latest_config)
                query = query.where(event.created_at >= known.closed_at)
            own = query.with_only_columns(event.id).where(*equalities(champion_events, method=method))
            ids = connection.scalars(own.order_by(event.id.desc()).limit(limit)).all()
            # The other method's events are read too: a person's choice may be among them.
            events = connection.execute(query.where(event.id >= min(ids, default=0)).order_by(event.id))
            for row in events.mappings():
                if order(theirs := rows.read_target_key(row["target_key"])) > order(target):
                    continue
                config = Config(row["config"])
                new = [Timing(row["time_us"], theirs, config)] if row["method"] == method else []
                if row["kind"] in TIMED_EVENTS:
                    timings += new
                elif config != configs.get(theirs):
                    timings = [] if known else new
                configs[theirs] = config
            bans = {one: read_bans(connection, workload, one) for one in {one.target for one in timings}}
        return [one for one in timings if one.config not in bans[one.target]][-limit:]

    def confirm(self, champion_id: int, retimed: Champion) -> bool:
        """Store a champion's new times. False if its config is no longer served, as after a ban.

        The champion keeps its run, which holds the search that found it, and its row range.
        """
        with self._database.writing() as connection:
            revision = next_revision(connection, retimed.target.chip)
            served = connection.execute(select(champions).where(champions.c.id == champion_id)).one()
            if served.retired or served.config != retimed.config:
                return False
            retimed = replace(retimed, min_rows=served.min_rows, max_rows=served.max_rows)
            record(connection, retimed, "confirmed", revision, served.run_id, note="timed again")
            return True
