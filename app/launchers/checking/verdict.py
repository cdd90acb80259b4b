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
from ..planning import record
from .effects import INTERPRETER
from .rounds import Round, Rounds
from .runs import CannotJudge, Refused, run_config


class Checker:
    """`device` is `INTERPRETER` under the stand-in. Raises `InputError` if the call cannot be made."""

    def __init__(self, workload: Workload, chip: Chip, device: str) -> None:
        self._rounds, self._device = Rounds(workload, chip, device), device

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

    def _verdict(self, config: Config, compares: bool) -> Rejection | None:
        for one in self._rounds:
            if problem := self._problem(config, one, compares):
                return self._rejection(one.preface + problem, one)
        return None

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


@lru_cache(maxsize=1)
def _interpreters_checker(workload: Workload, chip: Chip) -> Checker:
    return Checker(workload, chip, INTERPRETER)
