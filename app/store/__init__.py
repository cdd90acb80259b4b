"""The evidence database. Importing this loads SQLAlchemy, so commands do it when they run."""

from typing import Self

from ..settings import Settings, load_settings
from .census import Census
from .champions import Champions
from .database import Database
from .demand import Demand
from .evidence import Evidence
from .history import History
from .jobs import Jobs
from .listing import Listing
from .neighbours import Neighbours
from .nightly import Nightly
from .nightly_steps import NightlySteps
from .pins import Pins
from .regressions import Regressions
from .revisions import Revisions
from .runs import Runs
from .scores import Scores
from .served import ServedChampions
from .snapshots import Snapshots
from .timings import Timings
from .trials import Trials
from .workers import Workers

__all__ = ["Store", "open_store"]


class Store:
    """One attribute per resource. Safe to share between threads; each call is one transaction."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.runs = Runs(database)
        self.trials = Trials(database)
        self.champions = Champions(database)
        self.history = History(database)
        self.neighbours = Neighbours(database)
        self.pins = Pins(database)
        self.census = Census(database)
        self.served = ServedChampions(database)
        self.demand = Demand(database)
        self.revisions = Revisions(database)
        self.snapshots = Snapshots(database)
        self.jobs = Jobs(database)
        self.workers = Workers(database)
        self.nightly = Nightly(database)
        self.nightly_steps = NightlySteps(database)
        self.timings = Timings(database)
        self.regressions = Regressions(database)
        self.scores = Scores(database)
        self.listing = Listing(database)
        self.evidence = Evidence(database)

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
    return Store(Database(url or settings.database_url, settings.database_lock_seconds, keep_open))
