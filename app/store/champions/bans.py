"""The configs that gave a wrong output. A ban holds for all row counts, and lasts as long as its target."""

from collections import defaultdict

from sqlalchemy import Connection, select

from ...core.config import Config
from ...core.errors import TiletuneError
from ...core.results import Rejection
from ...core.target import Target
from ...core.workload import Workload
from ..db.queries import equalities, is_family
from ..db.resource import Resource
from ..db.rows import read_target_key
from ..db.tables import IS_SERVED, bans, champions


class Banned(TiletuneError):
    """The config gave a wrong output, so it cannot be served."""


class Bans(Resource):
    def of(self, workload: Workload, target: Target) -> dict[Config, Rejection]:
        """Those of the workload's family, each with the first wrong output that it gave."""
        with self._database.reading() as connection:
            return read_bans(connection, workload, target)


def read_bans(connection: Connection, workload: Workload, target: Target) -> dict[Config, Rejection]:
    """Under the chip's lock, the answer holds until the commit."""
    query = select(bans.c.config, bans.c.detail).where(is_family(bans, workload, target)).order_by(bans.c.id)
    return {Config(config): Rejection("wrong_output", detail) for config, detail in connection.execute(query)}


def read_banned_on(connection: Connection, chip: str, family: str | None = None) -> dict[int, list[Target]]:
    """By the id of a served champion, the chip's other targets that have banned its config."""
    query = (
        select(champions.c.id, champions.c.config, bans.c.config, bans.c.target_key)
        .join_from(bans, champions, bans.c.family_key == champions.c.family_key)
        .where(*equalities(champions, chip=chip, family_key=family), IS_SERVED)
    )
    found = defaultdict(list)
    for champion_id, served, banned, key in connection.execute(query.order_by(bans.c.id)):
        if served == banned and (target := read_target_key(key)).chip == chip:
            found[champion_id].append(target)
    return found
