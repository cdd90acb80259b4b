"""Slowdowns of champions. A workload has at most one open on each chip, source and method."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Connection, RowMapping, insert, select, update

from ...core.config import Config
from ...core.results import Champion, Method, Source
from ...core.target import Target, release
from ...core.workload import Workload
from ..db import rows
from ..db.columns import now
from ..db.queries import FIRST_PAGE, Page, Window, equalities, is_subject
from ..db.resource import Resource
from ..db.tables import champions
from ..pool.tables import regressions

Resolution = Literal["recovered", "retuned", "accepted", "superseded"]
TIMED_EVENTS = ("promoted", "confirmed")
"""The events of a champion that bring a new time. The others repeat a stored one."""
SUPERSEDED_AFTER = 7
"""This many times in a row that cannot judge a regression close it: no host is left to see it recover."""
_TARGETS = ("baseline_target", "target")
_IS_OPEN = regressions.c.closed_at.is_(None)


@dataclass(frozen=True)
class Slowdown:
    baseline_us: float
    baseline_target: Target
    """Under which the time was last normal."""
    margin: float
    """The largest slowdown, as a fraction, that the history's noise explains."""
    time_us: float
    target: Target


@dataclass(frozen=True)
class Regression(Slowdown):
    id: int
    workload: Workload
    source: Source
    champion_id: int
    nightly_id: int | None
    config: Config
    latest_config: Config
    latest_us: float
    """The workload's latest time. It is of `latest_config`, which was served by then."""
    resolution: Resolution | None
    """None while it is open."""
    opened_at: datetime
    tuned_at: datetime | None
    closed_at: datetime | None
    method: Method | None = None
    """Of all three times."""
    unjudged: int = 0
    """How many times in a row could not judge it."""

    @property
    def slowdown(self) -> float:
        """When it was found, as a fraction."""
        return self.time_us / self.baseline_us - 1

    @property
    def change(self) -> str | None:
        return describe_change(self.baseline_target, self.target)

    def to_json(self) -> dict[str, Any]:
        plain = ("id", "source", "champion_id", "nightly_id", "baseline_us", "time_us", "latest_us")
        moments = {name: getattr(self, name) for name in ("opened_at", "tuned_at", "closed_at")}
        return {
            "workload": self.workload.key,
            **self.workload.to_json(),
            **{name: getattr(self, name) for name in (*plain, "slowdown", "margin", "change", "resolution")},
            "method": self.method,
            "chip": self.target.chip,
            "target": self.target.to_json(),
            "baseline_target": self.baseline_target.to_json(),
            "config": dict(self.config),
            "latest_config": dict(self.latest_config),
            **{name: moment and moment.isoformat() for name, moment in moments.items()},
        }


def describe_change(before: Target, after: Target) -> str | None:
    """Such as `CANN 8.5.0 -> 9.0.0`, or None if nothing differs."""
    labels = {"triton": "triton", "cann": "CANN", "compiler": "compiler", "kernel_hash": "kernel source"}
    old, new = before.to_json(), after.to_json()
    changes = (
        f"{label} {old[name] or 'none'} -> {new[name] or 'none'}"
        for name, label in labels.items()
        if old[name] != new[name]
    )
    return ", ".join(changes) or None


class Regressions(Resource):
    def open(
        self,
        champion: Champion,
        slowdown: Slowdown,
        nightly_id: int | None = None,
        method: Method | None = None,
    ) -> Regression:
        """A new regression of a stored champion, or the one that is open. `method` defaults to its own."""
        method = method or champion.method
        subject = is_subject(champions, champion.workload, champion.target, champion.source)
        with self._database.writing() as connection:
            # Two runs may time one champion at once.
            champion_id = connection.scalar(select(champions.c.id).where(subject).with_for_update())
            for known in _open_for(connection, champion):
                if known.method == method:
                    return known
            targets = {name: getattr(slowdown, name).to_json() for name in _TARGETS}
            statement = insert(regressions).values(
                **rows.workload_values(champion.workload),
                chip=champion.target.chip,
                source=champion.source,
                method=method,
                champion_id=champion_id,
                nightly_id=nightly_id,
                config=dict(champion.config),
                **vars(slowdown) | targets,
                latest_us=slowdown.time_us,
                opened_at=now(),
            )
            return read_regression(connection.execute(statement.returning(regressions)).mappings().one())

    def follow(self, timed: Champion) -> None:
        """For a time that is stored with no champion."""
        with self._database.writing() as connection:
            follow(connection, timed, "confirmed")

    def bears_on(self, known: Regression, target: Target) -> bool:
        with self._database.reading() as connection:
            return _bears_on(connection, known, target)

    def mark_tuned(self, champion: Champion) -> None:
        """After a race, so that the nightly run tunes a regression only once."""
        with self._database.writing() as connection:
            for known in _open_for(connection, champion):
                if _bears_on(connection, known, champion.target):
                    _change(connection, known.id, tuned_at=now())

    def accept(self, regression_id: int) -> Regression | None:
        """Close it, taking its latest time as the new normal. A closed one is returned as it is."""
        with self._database.writing() as connection:
            _change(connection, regression_id, "accepted")
        return self.get(regression_id)

    def get(self, regression_id: int) -> Regression | None:
        return self._one(select(regressions).where(regressions.c.id == regression_id), read_regression)

    def current(
        self, workload: Workload, chip: str, source: Source, method: Method | None
    ) -> Regression | None:
        found = self.of_every_method(workload, chip, source)
        return next((one for one in found if one.method == method), None)

    def of_every_method(self, workload: Workload, chip: str, source: Source) -> list[Regression]:
        """The workload's open ones."""
        return self.page(chip=chip, source=source, workload_key=workload.key, is_open=True).items

    def page(
        self,
        window: Window = FIRST_PAGE,
        chip: str | None = None,
        source: Source | None = None,
        workload_key: str | None = None,
        is_open: bool | None = None,
        method: Method | None = None,
    ) -> Page[Regression]:
        """Newest first."""
        only = equalities(regressions, chip=chip, source=source, method=method, workload_key=workload_key)
        if is_open is not None:
            only.append(_IS_OPEN if is_open else ~_IS_OPEN)
        query = select(regressions).where(*only).order_by(regressions.c.id.desc())
        return self._page(query, window, read_regression)

    def worst_first(
        self, chip: str, source: Source, closed_since: datetime | None = None
    ) -> list[Regression]:
        """The open ones, and those closed since that moment if one is given."""
        wanted = _IS_OPEN | (regressions.c.closed_at >= closed_since) if closed_since else _IS_OPEN
        query = select(regressions).where(*equalities(regressions, chip=chip, source=source), wanted)
        return sorted(self._all(query, read_regression), key=lambda regression: -regression.slowdown)


def follow(connection: Connection, champion: Champion, event: str) -> None:
    """Bring the workload's open regressions up to date. Call it with every event of a champion.

    Only a new time judges one. The time that a pin or a rollback restores may be from before the slowdown.
    """
    if event not in (*TIMED_EVENTS, "retired"):
        return
    for known in _open_for(connection, champion):
        if event == "retired":
            if (champion.config, champion.target) == (known.config, known.baseline_target):
                _change(connection, known.id, "superseded")  # Its baseline is the time of a wrong config.
        elif champion.method == known.method and _bears_on(connection, known, champion.target):
            # Within half the margin, so that a time near the limit does not open and close by turns.
            recovered = champion.time_us <= known.baseline_us * (1 + known.margin / 2)
            resolution: Resolution = "recovered" if champion.config == known.config else "retuned"
            latest = {"latest_us": champion.time_us, "latest_config": dict(champion.config), "unjudged": 0}
            _change(connection, known.id, resolution if recovered else None, **latest)
        else:
            count = known.unjudged + 1
            _change(connection, known.id, "superseded" if count >= SUPERSEDED_AFTER else None, unjudged=count)


def target_order(
    connection: Connection, workload: Workload, chip: str, source: Source
) -> Callable[[Target], tuple[list[tuple[int, ...]], float]]:
    """Sorts a workload's targets from old to new: by their versions, then by when each got a champion."""
    query = select(champions).where(
        *equalities(champions, workload_key=workload.key, chip=chip, source=source)
    )
    first_seen = {rows.read_target(row): row["id"] for row in connection.execute(query).mappings()}

    def order(target: Target) -> tuple[list[tuple[int, ...]], float]:
        versions = target.toolchain.cann, target.toolchain.triton, target.toolchain.compiler
        return [release((one or "").rpartition(" ")[2]) for one in versions], first_seen.get(target, math.inf)

    return order


def _bears_on(connection: Connection, known: Regression, target: Target) -> bool:
    """A newer target judges a slowdown that came with an upgrade. Any other is its own target's alone."""
    if target == known.target or known.baseline_target in (target, known.target):
        return target == known.target
    order = target_order(connection, known.workload, known.target.chip, known.source)
    return order(target) >= order(known.target)


def _open_for(connection: Connection, champion: Champion) -> list[Regression]:
    same = {"workload_key": champion.workload.key, "chip": champion.target.chip, "source": champion.source}
    query = select(regressions).where(*equalities(regressions, **same), _IS_OPEN)
    return [read_regression(row) for row in connection.execute(query).mappings()]


def _change(
    connection: Connection, regression_id: int, resolution: Resolution | None = None, **values: Any
) -> None:
    still_open = regressions.c.id == regression_id, _IS_OPEN
    ending = {"resolution": resolution, "closed_at": now() if resolution else None}
    connection.execute(update(regressions).where(*still_open).values(**values, **ending))


def read_regression(row: RowMapping) -> Regression:
    targets = {name: rows.read_target(row[name]) for name in _TARGETS}
    latest = Config(row["latest_config"] or row["config"])
    return rows.from_row(Regression, row, **targets, latest_config=latest)
