"""Replays tiletune's search on measured spaces, beside uniform random draws and Optuna's TPE.

Each DIR/FAMILY/NAME.csv has a column per parameter, then `time_us`, which is empty for a failure. A figure
is the best time found over the optimum: the median over seeds, then the geometric mean over spaces.
"""

import argparse
import csv
import json
import math
import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import geometric_mean, median
from typing import Protocol

import optuna

from tiletune.tuner.search.acquisition import Hint
from tiletune.tuner.search.features import Features, Parameter, Point
from tiletune.tuner.search.study import Search

METHODS = ("tiletune", "random", "tpe")
SIBLING_TRIALS = 60
_RESULT_COLUMNS = ("time_us", "time_std_us")
_FREE_PROPOSALS = 25
"""After so many proposals in a row that are absent or repeats, TPE is given a random candidate."""


@dataclass(frozen=True, eq=False)
class Table:
    candidates: list[Point]
    times: list[float | None]
    salt: int
    """Added to each seed, so that the spaces of a family get different random draws."""

    def upside_down(self) -> "Table":
        """The worst prior there is: the slowest config looks the fastest."""
        return Table(self.candidates, [time and 1 / time for time in self.times], self.salt)

    def regret(self, paid: Sequence[int]) -> float:
        """A search that found nothing that runs scores as the slowest config."""
        known = [time for time in self.times if time is not None]
        return min((self.times[index] or max(known)) for index in paid) / min(known)


class Searcher(Protocol):
    def ask(self, count: int) -> list[int]: ...

    def tell(self, index: int, time: float | None) -> None: ...


class RandomSearch:
    def __init__(self, candidates: Sequence[Point], seed: int) -> None:
        self._order = random.Random(seed).sample(range(len(candidates)), len(candidates))

    def ask(self, count: int) -> list[int]:
        batch, self._order = self._order[:count], self._order[count:]
        return batch

    def tell(self, index: int, time: float | None) -> None:
        pass


class TpeSearch:
    """Optuna's default sampler over the rank of each value. Absent and repeated proposals are free."""

    def __init__(self, candidates: Sequence[Point], seed: int) -> None:
        features = Features(candidates)
        self._distributions: dict[str, optuna.distributions.BaseDistribution] = {
            axis.name: optuna.distributions.IntDistribution(0, len(axis.levels) - 1) for axis in features.axes
        }
        self._ranks = [tuple(column) for column in features.positions.T.tolist()]
        self._index = {ranks: index for index, ranks in enumerate(self._ranks)}
        self._study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        self._random = random.Random(seed)
        self._trials: dict[int, optuna.Trial] = {}
        self._times: dict[int | None, float] = {}

    def ask(self, count: int) -> list[int]:
        return [self._propose() for _ in range(min(count, len(self._ranks) - len(self._trials)))]

    def tell(self, index: int, time: float | None) -> None:
        self._times[index] = math.inf if time is None else time
        self._study.tell(self._trials[index], self._times[index])

    def _propose(self) -> int:
        wasted = 0
        while True:
            if wasted >= _FREE_PROPOSALS:
                untried = [ranks for ranks, index in self._index.items() if index not in self._trials]
                self._study.enqueue_trial(
                    dict(zip(self._distributions, self._random.choice(untried), strict=True))
                )
            trial = self._study.ask(self._distributions)
            index = self._index.get(tuple(trial.params[name] for name in self._distributions))
            if index is not None and index not in self._trials:
                self._trials[index] = trial
                return index
            if index is None or index in self._times:
                self._study.tell(trial, self._times.get(index, math.inf))
            else:  # It is in this batch already, and has no time yet.
                self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
            wasted += 1


def play(searcher: Searcher, table: Table, budget: int, batch: int) -> list[int]:
    """The candidates paid for, in order. A failure costs as much as a time."""
    paid: list[int] = []
    while asked := searcher.ask(min(batch, budget - len(paid))):
        paid += asked
        for index in asked:
            searcher.tell(index, table.times[index])
    return paid


@cache
def paid_trials(table: Table, seed: int) -> Hint:
    """What our own search, started cold, learns of a sibling."""
    paid = play(Search(table.candidates, seed=seed + table.salt), table, SIBLING_TRIALS, 1)
    return [(table.candidates[index], table.times[index]) for index in paid]


def start(method: str, table: Table, seed: int, siblings: Sequence[Table]) -> Searcher:
    """Only our search can use the siblings."""
    if method == "tiletune":
        hints = [paid_trials(sibling, seed) for sibling in siblings]
        return Search(table.candidates, seed=seed + table.salt, hints=hints)
    return (RandomSearch if method == "random" else TpeSearch)(table.candidates, seed + table.salt)


def replay(method: str, family: Sequence[Table], options: argparse.Namespace) -> float:
    medians = []
    for table in family:
        siblings = [other for other in family if options.warm and other is not table]
        if options.mislead:
            siblings.append(table.upside_down())
        searchers = (start(method, table, options.first_seed + n, siblings) for n in range(options.seeds))
        medians.append(
            median(table.regret(play(one, table, options.budget, options.batch)) for one in searchers)
        )
    return geometric_mean(medians)


def read_table(path: Path, salt: int) -> Table:
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file, restval="")
        if "time_us" not in (reader.fieldnames or ()):
            raise ValueError(f"{path} has no time_us column")
        names = [name for name in reader.fieldnames or () if name not in _RESULT_COLUMNS]
        rows = {tuple(_value(row[name]) for name in names): _value(row["time_us"]) for row in reader}
    rows.pop((None,) * len(names), None)
    times = []
    for time in rows.values():
        if isinstance(time, str) or (time is not None and time <= 0):
            raise ValueError(f"{path}: a time_us must be a positive number or empty, not {time!r}")
        times.append(float(time) if time is not None and math.isfinite(time) else None)
    if not any(times):
        raise ValueError(f"{path} has no config with a time")
    return Table([dict(zip(names, values, strict=True)) for values in rows], times, salt)


@cache
def _value(text: str) -> Parameter:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text.strip() or None


def read_families(folder: Path, wanted: Sequence[str]) -> dict[str, list[Table]]:
    families = {}
    for name in wanted or sorted({path.parent.name for path in folder.glob("*/*.csv")}):
        paths = sorted((folder / name).glob("*.csv"))
        if not paths:
            raise ValueError(f"there is no CSV file in {folder / name}")
        families[name] = [read_table(path, 10_000 * number) for number, path in enumerate(paths)]
    if not families:
        raise ValueError(f"there is no FAMILY/NAME.csv in {folder}")
    return families


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--json", action="store_true", help="print a JSON object of families")
    parser.add_argument("--seeds", metavar="N", type=int, default=15)
    parser.add_argument("--first-seed", metavar="N", type=int, default=0)
    parser.add_argument("--budget", metavar="N", type=int, default=30, help="measurements for each space")
    parser.add_argument("--batch", metavar="N", type=int, default=1, help="configs asked for at once")
    parser.add_argument(
        "--warm", action="store_true", help=f"give tiletune its {SIBLING_TRIALS} trials on each sibling"
    )
    parser.add_argument("--mislead", action="store_true", help="give it a prior that ranks configs backwards")
    parser.add_argument("--only", choices=METHODS, action="append", help="skip the other methods")
    parser.add_argument("--family", metavar="NAME", action="append", help="skip the other families")
    options = parser.parse_args(arguments)
    if min(options.seeds, options.budget, options.batch) < 1 or options.first_seed < 0:
        parser.error("--seeds, --budget and --batch must be at least 1, and --first-seed at least 0")
    try:
        families = read_families(options.folder, options.family)
    except (OSError, ValueError, csv.Error) as error:
        parser.error(str(error))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    methods = options.only or METHODS
    figures = {
        name: {method: replay(method, family, options) for method in methods}
        for name, family in families.items()
    }
    if options.json:
        json.dump(figures, sys.stdout, indent=2)
        print()
        return
    overall = {method: geometric_mean(row[method] for row in figures.values()) for method in methods}
    print(f"{'':20}" + "".join(f"{method:>10}" for method in methods))
    for name, row in (*figures.items(), ("all", overall)):
        print(f"{name:20}" + "".join(f"{row[method]:10.3f}" for method in methods))


if __name__ == "__main__":
    main()
