"""The verdict on a config of a decorated function: against its `reference`, and its own default config."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from ...core.calls import DIFFERS_ON_A_POST, is_posted
from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError
from ...core.results import Rejection
from ...core.workload import Workload
from ...operators.request import are_alike
from ..calls.indexes import has_indexes
from ..loading import recording_for
from ..planning import record
from .effects import INTERPRETER, are_identical
from .rounds import Round, Rounds
from .runs import CannotJudge, Refused, run_config

_FEW_ROWS = 67
"""Of the growing axis. A prime, which leaves a tail under any tile."""


class Checker:
    """`device` is `INTERPRETER` under the stand-in. Raises `InputError` if the call cannot be made."""

    def __init__(self, workload: Workload, chip: Chip, device: str) -> None:
        self._rounds, self._device = Rounds(workload, chip, device), device
        self._workload, self._chip = workload, chip

    def check(self, config: Config) -> Rejection | None:
        """Raises `CompileError`, or whatever a device raises."""
        try:
            return self._verdict(config, compares=True)
        except CannotJudge as reason:
            return Rejection("unchecked", str(reason))

    def watch(self, config: Config) -> Rejection | None:
        """Only its accesses to memory, since a device has judged its values. Raises `CannotJudge`."""
        if failure := next((one.failure for one in self._rounds if one.failure), None):
            raise CannotJudge(failure)
        return self._verdict(config, compares=False)

    def gives_same_bits(self, first: Config, second: Config) -> bool:
        for one in self._rounds:
            ours, theirs = (
                run_config(self._rounds.function, config, one.expected.inputs, self._device).outputs
                for config in (first, second)
            )
            if ours.keys() != theirs.keys() or not all(are_identical(ours[key], theirs[key]) for key in ours):
                return False
        return True

    def _verdict(self, config: Config, compares: bool) -> Rejection | None:
        is_known = compares and self._takes_other_integers(config)
        for one in self._rounds.of_floats() if is_known else self._rounds:
            if problem := self._problem(config, one, compares):
                return self._rejection(one.preface + problem, one)
        return None

    def _takes_other_integers(self, config: Config) -> bool:
        """Whether the same kernels have passed at few rows. To find other integers takes a dozen runs."""
        workload = self._workload
        few = workload.with_rows(_FEW_ROWS * workload.row_multiple)
        if not self._rounds.example.guess_at or workload.rows <= 2 * few.rows:
            return False
        recording = recording_for(workload)
        # Offsets take other values at other row counts. A label or a position for each row does not.
        axes = [] if isinstance(recording, str) else [axes for _, _, axes in recording.indexes()]
        if not (axes and all(axes)):
            return False
        with suppress(InputError):
            ours, theirs = (record(one, [config], self._device)[0] for one in (workload, few))
            if not (isinstance(ours, str) or isinstance(theirs, str)) and are_alike(ours, theirs):
                return _passes(few, self._chip, self._device, config)
        return False

    def _problem(self, config: Config, one: Round, compares: bool) -> str | None:
        expected = one.expected
        if expected.baseline and config == expected.default:
            return None
        try:
            outcome = run_config(self._rounds.function, config, expected.inputs, self._device)
        except Refused as error:
            return f"its launcher raises {error}"
        if (harm := outcome.harm(one.faults)) or not compares:
            return harm
        problem = expected.difference(config, outcome)
        if problem and not (expected.default or expected.reference):
            raise CannotJudge(
                f"it differs from the default config in the interpreter: {one.preface}{problem}"
            )
        return problem

    def _rejection(self, problem: str, one: Round) -> Rejection:
        """A wrong output bans a config for good, so it takes a call that is known to be sound."""
        if one.failure:
            return Rejection("unchecked", f"{problem}; but {one.failure}")
        if is_posted(self._rounds.example.call):
            return Rejection("unchecked", f"{DIFFERS_ON_A_POST}: {problem}")
        if self._rounds.example.guess_at and has_indexes(self._rounds.example):
            return Rejection("unchecked", f"on indexes that were grown from the recorded ones: {problem}")
        return Rejection("wrong_output", problem)


def check_in_interpreter(workload: Workload, chip: Chip, config: Config) -> Rejection | None:
    return _interpreters_checker(workload, chip).check(config)


def watch_in_interpreter(
    workload: Workload, chip: Chip, config: Config, counts: Sequence[int]
) -> dict[int, Rejection | None]:
    """The verdict at each row count that can be judged, up to the first fault."""
    found: dict[int, Rejection | None] = {}
    grids: list[list[int]] = []
    for rows in counts:
        with suppress(InputError, CannotJudge):
            found[rows] = Checker(sample := workload.with_rows(rows), chip, INTERPRETER).watch(config)
            if found[rows]:
                break
            grids.append(_grids(sample, config))
            # Once each launch has split the rows, any taller tile is one of columns, and more rows only cost.
            if all(few < many for few, many in zip(grids[0], grids[-1], strict=False)):
                break
    return found


def _grids(workload: Workload, config: Config) -> list[int]:
    [launches] = record(workload, [config], INTERPRETER)
    return [0] if isinstance(launches, str) else [one.grid for one in launches]


@lru_cache(maxsize=256)
def _passes(workload: Workload, chip: Chip, device: str, config: Config) -> bool:
    return _small_checker(workload, chip, device).check(config) is None


_small_checker = lru_cache(maxsize=1)(Checker)


@lru_cache(maxsize=1)
def _interpreters_checker(workload: Workload, chip: Chip) -> Checker:
    return Checker(workload, chip, INTERPRETER)
