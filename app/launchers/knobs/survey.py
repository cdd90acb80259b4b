"""Which of the knobs that were found are worth a search, and with which values.

A few values of each are checked in the interpreter first, at few rows. So a size that only looks like a knob
never reaches a device, and leaves no trial and no ban.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...core.catalogue import find_spec, register
from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError
from ...core.integers import round_up
from ...core.values import Value
from ...core.workload import Workload
from ...operators.protocol import tunable_of
from .. import planning
from ..found import FoundSpec
from .finding import Finding, find_knobs, given_knobs
from .knob import Knob, is_power_of_two

_SECONDS = 30.0
_FEW_ROWS = 5
_FEW_ELEMENTS = 1 << 16
_REASON_CHARACTERS = 160


@dataclass(frozen=True)
class Survey:
    spec: FoundSpec
    dropped: Mapping[str, str]
    """Why, by knob."""
    notes: Sequence[str] = ()

    @property
    def has_knobs(self) -> bool:
        return bool(self.spec.knobs or self.spec.autotuned)


def survey(
    call: Workload,
    rows: Sequence[int],
    chip: Chip,
    given: Mapping[str, Sequence[Value]],
    deadline: float | None,
) -> Survey | None:
    """For a recorded call that is to be tuned at those row counts. None if it launches no kernel.

    The result is also registered, for the tuner. Raises `InputError` if the launcher itself fails.
    """
    spec = find_spec(call.op)
    assert isinstance(spec, FoundSpec)
    register(spec := replace(spec, knobs=(), autotuned=(), baseline=Config(), chip=chip))
    ends = [min(rows), max(rows)]
    found: Finding = planning.ask(chip, find_knobs, call, ends, chip, planning.device_for(chip))
    if not found.launches:
        return None
    if given:
        knobs = planning.ask(chip, given_knobs, call, given, list(found.knobs.values()))
        # An autotuner that is bypassed sets none of its values, so the others are its first config's.
        is_bypassed = any(one.name in found.baseline for one in knobs)
        register(
            spec := replace(spec, knobs=tuple(knobs), baseline=found.baseline if is_bypassed else Config())
        )
        return Survey(spec, {})
    spec = replace(spec, autotuned=tuple(found.autotuned.values()), baseline=found.baseline)
    register(replace(spec, knobs=tuple(found.knobs.values())))
    probes = _Probes(call, list(dict.fromkeys([call.rows, *ends])), chip, deadline)
    verdicts = {name: probes.judge(knob) for name, knob in found.knobs.items()}
    register(spec := replace(spec, knobs=tuple(one for one in verdicts.values() if isinstance(one, Knob))))
    return Survey(spec, {name: one for name, one in verdicts.items() if isinstance(one, str)}, found.notes)


@dataclass
class _Probes:
    call: Workload
    rows: Sequence[int]
    chip: Chip
    deadline: float | None

    def judge(self, knob: Knob) -> Knob | str:
        """With its values narrowed, or why it is dropped."""
        width = self.call.width
        values = sorted({one for rows in self.rows for one in knob.values_for(rows, width, self.chip)})
        if not any(self._changes_launches(knob, one) for one in (values[0], values[-1])):
            return "it changes no launch of this call"
        if knob.role == "option":
            return knob
        if knob.role == "programs":
            return self._fault(knob, 1) or self._fault(knob, int(values[-1])) or knob
        smaller = [one for one in map(int, values) if one < knob.own]
        if smaller and (fault := self._fault(knob, knob.own // 2)):
            covers = knob.own // 2 < width <= knob.own
            return f"it must cover the row: {fault}" if covers else fault
        # Of the sizes that are no power of two, the nearest to its own is likeliest to meet its guards.
        if odd := [one for one in map(int, values) if not is_power_of_two(one)]:
            nearest = min(odd, key=lambda one: (one > knob.own, abs(one - knob.own)))
            knob = replace(knob, powers_of_two_only=bool(self._fault(knob, nearest)))
            smaller = [one for one in smaller if is_power_of_two(one) or not knob.powers_of_two_only]
        if smaller and self._fault(knob, smaller[0]):
            works = bisect_left(smaller, True, lo=1, key=lambda one: not self._fault(knob, one))
            knob = replace(knob, least=[*smaller, knob.own // 2][works])
        if fault := self._fault(knob, 2 * knob.own):
            return replace(knob, most=knob.own) if smaller else fault
        return knob

    def _changes_launches(self, knob: Knob, value: Value) -> bool:
        operator = tunable_of(self.call.op)
        for sample in map(self.call.with_rows, self.rows):
            try:
                default = operator.default(sample, self.chip)
                ours, theirs = (
                    operator.requests(sample, one, self.chip)
                    for one in (_with(default, knob, value), default)
                )
            except InputError:
                return True
            if ours != theirs:
                return True
        return False

    def _fault(self, knob: Knob, value: int) -> str | None:
        """Nothing speaks against a value where the interpreter cannot judge the launcher's own."""
        operator = tunable_of(self.call.op)
        # A launcher may be wrong itself at more rows than its program gave it.
        for sample in dict.fromkeys([self._sample(knob), self.call]):
            default = operator.default(sample, self.chip)
            check = partial(
                operator.check_offline, sample, chip=self.chip, time_limit=_SECONDS, deadline=self.deadline
            )
            if (fault := check(_with(default, knob, value))) is None:
                break
            if check(default) is None:
                return f"with {value} in place of its own value, {fault.detail}"[:_REASON_CHARACTERS]
        return None

    def _sample(self, knob: Knob) -> Workload:
        """With more rows than one tile has, if that is cheap."""
        call = self.call
        if tunable_of(call.op).row_counts(call, self.chip) is not None:
            return call
        rows = max(min(2 * knob.own, _FEW_ELEMENTS // call.width) + 3, _FEW_ROWS)
        return call.with_rows(round_up(rows, call.row_multiple))


def _with(default: Config, knob: Knob, value: Value) -> Config:
    return default.replace(**{knob.name: value})
