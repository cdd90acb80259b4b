"""The configs that gave a wrong output. A ban holds for all row counts of its target, until it is lifted."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from sqlalchemy import Connection, RowMapping, insert, literal, select, update

from ...core.config import Config
from ...core.errors import TiletuneError
from ...core.results import Rejection
from ...core.target import Target
from ...core.workload import Workload
from ..db.columns import now
from ..db.queries import FIRST_PAGE, Page, Window, equalities, existing, is_family
from ..db.resource import Resource
from ..db.rows import from_row, read_target_key
from ..db.tables import IS_SERVED, bans, champion_events, champions, result_columns, runs
from .revisions import next_revision

_HOLDS = bans.c.lifted_at.is_(None)
_WITH_TARGETS = select(bans, *runs.c["chip", "triton", "cann", "compiler", "kernel_hash"]).join_from(
    bans, runs
)


class Banned(TiletuneError):
    """The config gave a wrong output, so it cannot be served."""


@dataclass(frozen=True)
class Ban:
    id: int
    family_key: str
    target: Target
    config: Config
    detail: str
    run_id: int
    created_at: datetime
    lifted_at: datetime | None
    note: str | None


_read = partial(from_row, Ban)


class Bans(Resource):
    def of(self, workload: Workload, target: Target) -> dict[Config, Rejection]:
        """Those of the workload's family, each with the first wrong output that it gave."""
        with self._database.reading() as connection:
            return read_bans(connection, workload, target)

    def page(
        self,
        window: Window = FIRST_PAGE,
        chip: str | None = None,
        op: str | None = None,
        lifted: bool = False,
    ) -> Page[Ban]:
        """Newest first."""
        query = _WITH_TARGETS.where(*equalities(runs, chip=chip, op=op), ~_HOLDS if lifted else _HOLDS)
        return self._page(query.order_by(bans.c.id.desc()), window, _read)

    def lift(self, ban_id: int, note: str | None = None) -> Ban:
        """Tuning may try the config again. What the ban retired stays so, and a lifted ban stays as it is."""
        query = _WITH_TARGETS.where(bans.c.id == ban_id)
        with self._database.writing() as connection:
            row = existing(connection.execute(query).mappings().first(), "ban", ban_id)
            next_revision(connection, row["chip"])  # Snapshots say where a config is banned.
            lifting = update(bans).where(bans.c.id == ban_id, _HOLDS).values(lifted_at=now(), note=note)
            if connection.execute(lifting).rowcount:
                _add_to_histories(connection, row, note)
            return _read(connection.execute(query).mappings().one())


def read_bans(connection: Connection, workload: Workload, target: Target) -> dict[Config, Rejection]:
    """Under the chip's lock, the answer holds until the commit."""
    query = select(bans.c.config, bans.c.detail).where(is_family(bans, workload, target), _HOLDS)
    found = connection.execute(query.order_by(bans.c.id))
    return {Config(config): Rejection("wrong_output", detail) for config, detail in found}


def read_lifted(connection: Connection, workload: Workload, target: Target) -> dict[Config, datetime]:
    """When each config's ban was last lifted. What was found of the config until then no longer counts."""
    query = select(bans.c.config, bans.c.lifted_at).where(is_family(bans, workload, target), ~_HOLDS)
    return {Config(config): moment for config, moment in connection.execute(query.order_by(bans.c.id))}


def read_banned_on(connection: Connection, chip: str, family: str | None = None) -> dict[int, list[Target]]:
    """By the id of a served champion, the chip's other targets that have banned its config."""
    query = (
        select(champions.c.id, champions.c.config, bans.c.config, bans.c.target_key)
        .join_from(bans, champions, bans.c.family_key == champions.c.family_key)
        .where(*equalities(champions, chip=chip, family_key=family), IS_SERVED, _HOLDS)
    )
    found = defaultdict(list)
    for champion_id, served, banned, key in connection.execute(query.order_by(bans.c.id)):
        if served == banned and (target := read_target_key(key)).chip == chip:
            found[champion_id].append(target)
    return found


def _add_to_histories(connection: Connection, ban: RowMapping, note: str | None) -> None:
    """Of every champion that the ban bore on."""
    lifted = f"ban {ban['id']} on {Config(ban['config']).key} was lifted"
    given = {"kind": "unbanned", "note": f"{lifted}: {note}" if note else lifted, "created_at": now()}
    values = {
        **{one.name: champions.c[one.name] for one in result_columns()},
        **{name: literal(value, champion_events.c[name].type) for name, value in given.items()},
        "champion_id": champions.c.id,
        "run_id": champions.c.run_id,
    }
    family = equalities(champions, **{name: ban[name] for name in ("chip", "family_key", "target_key")})
    connection.execute(
        insert(champion_events).from_select(list(values), select(*values.values()).where(*family))
    )
