"""The configs that gave a wrong output. A ban holds for all row counts, and lasts as long as its target."""

from sqlalchemy import Connection, select

from ...core.config import Config
from ...core.errors import TiletuneError
from ...core.results import Rejection
from ...core.target import Target
from ...core.workload import Workload
from ..db.queries import is_family
from ..db.resource import Resource
from ..db.tables import bans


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
