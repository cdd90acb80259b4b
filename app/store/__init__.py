"""The evidence database. Importing this loads SQLAlchemy, so commands do it when they run."""

from typing import Self

from ..settings import Settings, load_settings
from .champions.bans import Bans
from .champions.current import Champions
from .champions.expiry import DEFAULT_DAYS, Expiry
from .champions.history import History
from .champions.pins import Pins
from .champions.regressions import Regressions
from .champions.served import ServedChampions
from .champions.timings import Timings
from .db.database import Database
from .demand.calls import Calls
from .demand.counts import Demand
from .pool.jobs import Jobs
from .pool.nightly import Nightly
from .pool.nightly_steps import NightlySteps
from .pool.workers import Workers
from .prune import Pruner
from .reports.evidence import Evidence
from .reports.listing import Listing
from .reports.models import Models
from .reports.nights import NightFindings
from .reports.planning import Planning
from .reports.totals import Totals
from .runs.neighbours import Neighbours
from .runs.runs import Runs
from .runs.trials import Trials

__all__ = ["Store", "open_store"]


class Store:
    """One attribute per resource. Safe to share between threads; each call is one transaction."""

    def __init__(self, database: Database, expiry_days: float = DEFAULT_DAYS) -> None:
        self.database = database
        self.runs = Runs(database)
        self.trials = Trials(database)
        self.champions = Champions(database)
        self.bans = Bans(database)
        self.history = History(database)
        self.neighbours = Neighbours(database)
        self.pins = Pins(database)
        self.totals = Totals(database)
        self.served = ServedChampions(database)
        self.demand = Demand(database, self.served)
        self.calls = Calls(database)
        self.jobs = Jobs(database)
        self.workers = Workers(database)
        self.nightly = Nightly(database)
        self.nightly_steps = NightlySteps(database)
        self.timings = Timings(database)
        self.regressions = Regressions(database)
        self.listing = Listing(database)
        self.evidence = Evidence(database)
        self.models = Models(database, self.demand, self.served)
        self.findings = NightFindings(database)
        self.planning = Planning(database)
        self.expiry = Expiry(database, expiry_days)
        self.pruner = Pruner(database, self.expiry)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open_store(url: str | None = None, *, settings: Settings | None = None, keep_open: bool = True) -> Store:
    """Open `url`, by default `TILETUNE_DATABASE_URL`, creating and migrating its tables as needed.

    Without `keep_open`, an SQLite file is closed between transactions, and so can be moved or replaced.
    """
    settings = settings or load_settings()
    database = Database(url or settings.database_url, settings.database_lock_seconds, keep_open)
    return Store(database, settings.expiry_days)
