"""Ties each reading to the call that launched it, and refuses to guess where journal and files disagree."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...core.chips import Chip
from ...core.triton_release import Release, installed
from .op.journal import Journal, Launched
from .output import Reading

Series = tuple[int | None, str]
"""The device and kernel name under which msprof counts launches."""

Slots = list[Reading | None]
"""Launches in order. None is one that left no file."""

# A function appears plain, with the side of a mixed kernel, or numbered by the order of loading.
_SUFFIX = r"(?:_(\d+))?(?:_mix_ai[cv])?"


class Mismatch(Exception):
    """No reading of the collection can be tied to a call with certainty."""


@dataclass(frozen=True)
class CallTime:
    """The readings of one call's launches."""

    slots: Slots

    @property
    def problem(self) -> str | None:
        if not self.slots:
            return "the call launched no kernel that msprof captured"
        problems = (one.problem if one else "a launch left no OpBasicInfo file" for one in self.slots)
        return next(filter(None, problems), None)

    @property
    def readings(self) -> list[Reading]:
        return [reading for reading in self.slots if reading]

    @property
    def time_us(self) -> float:
        return sum(reading.time_us or 0 for reading in self.readings)

    @property
    def pipes(self) -> dict[str, float] | None:
        """Over several launches, each weighs as much as it lasts."""
        busy: dict[str, float] = defaultdict(float)
        for reading in self.readings:
            if reading.pipes is None:
                return None
            for pipe, fraction in reading.pipes.items():
                busy[pipe] += fraction * (reading.time_us or 0) / self.time_us
        return dict(busy)


def our_calls(journal: Journal, readings: Iterable[Reading], chip: Chip) -> dict[int, CallTime]:
    """By call, for those of our configs that ran to their end."""
    found: dict[str, dict[Series, Slots]] = defaultdict(dict)
    functions = {launch.kernel for launch in journal.launches}
    for series, slots in _series(readings).items():
        if function := function_of(series[1], functions):
            found[function][series] = slots
    calls: dict[int, Slots] = defaultdict(list)
    for function in sorted(functions):
        launches = [launch for launch in journal.launches if launch.kernel == function]
        for share, slots in _shares(function, launches, found[function]):
            certain = [launch for launch in share if launch.call != journal.running]
            # A lost launch would shift every later reading onto the wrong config.
            if not len(certain) <= len(slots) <= len(share):
                raise Mismatch(f"{function} was launched {len(certain)} times, but msprof has {len(slots)}")
            for launch, reading in zip(certain, slots, strict=False):
                check_grid(launch.grid, reading, chip)
                calls[launch.call].append(reading)
    return {call: CallTime(slots) for call, slots in calls.items()}


def foreign_counts(journal: Journal, readings: Iterable[Reading]) -> Counter[Series]:
    """How often each kernel that is not ours was launched."""
    return Counter({series: len(slots) for series, slots in _foreign(journal, readings).items()})


def vendor_calls(
    journal: Journal, readings: Iterable[Reading], first_call: Mapping[Series, int], calls: int
) -> list[CallTime]:
    """The vendor's `calls` calls after its first, each with every kernel that it launched.

    `first_call` counts what a process launches up to the end of its first call, set-up included.
    """
    found = _foreign(journal, readings)
    times = [CallTime([]) for _ in range(calls)]
    for series in {*found, *first_call}:
        slots, before = found.get(series, []), first_call.get(series, 0)
        each, stray = divmod(len(slots) - before, calls)
        if stray or not 0 <= each <= before:
            raise Mismatch(
                f"the vendor's first call and its set-up launch {series[1]} {before} times, "
                f"which does not fit msprof's {len(slots)} after {calls} more calls"
            )
        for call, time in enumerate(times):
            time.slots.extend(slots[before + call * each :][:each])
    return times


def _series(readings: Iterable[Reading]) -> dict[Series, Slots]:
    readings = list(readings)
    # An unreadable file does not tell its device, unless its folder does.
    several_devices = len({one.device for one in readings} - {None}) > 1
    indexed: dict[Series, dict[int, Reading]] = defaultdict(dict)
    for reading in readings:
        if not reading.kernel:
            raise Mismatch(reading.problem or "a reading names no kernel")
        by_index = indexed[reading.device if several_devices else None, reading.kernel]
        if by_index.setdefault(reading.index, reading) is not reading:
            raise Mismatch(f"msprof has launch {reading.index} of {reading.kernel} twice")
    return {series: [*map(found.get, range(max(found) + 1))] for series, found in indexed.items()}


def _foreign(journal: Journal, readings: Iterable[Reading]) -> dict[Series, Slots]:
    functions = {launch.kernel for launch in journal.launches}
    return {
        series: slots for series, slots in _series(readings).items() if not function_of(series[1], functions)
    }


def function_of(name: str, functions: Collection[str]) -> str | None:
    """The longest match, since `k_1` may be a function as well as the second binary of `k`."""
    matches = (function for function in functions if re.fullmatch(re.escape(function) + _SUFFIX, name))
    return max(matches, key=len, default=None)


def _shares(
    function: str, launches: Sequence[Launched], found: Mapping[Series, Slots]
) -> list[tuple[Sequence[Launched], Slots]]:
    """Divide one function's launches among the names that msprof gave it."""
    if len(found) <= 1:
        return [(launches, next(iter(found.values()), []))]
    numbered = {_number(function, name): slots for (_, name), slots in found.items()}
    binaries = list(dict.fromkeys(launch.binary for launch in launches))
    if len(numbered) < len(found) or not set(numbered) <= set(range(len(binaries))):
        names = ", ".join(sorted(name for _, name in found))
        raise Mismatch(f"msprof divides {function} among {names}, in an order that it does not tell")
    return [
        ([launch for launch in launches if launch.binary == binary], numbered.get(number, []))
        for number, binary in enumerate(binaries)
    ]


def _number(function: str, name: str) -> int | None:
    match = re.fullmatch(_SUFFIX, name.removeprefix(function))
    return int(match[1]) if match and match[1] else None


def check_grid(grid: int, reading: Reading | None, chip: Chip) -> None:
    if reading is None or reading.block_dim is None:
        return
    # Triton may fold a larger grid onto the physical cores, and the compiler of 3.6 may merge programs.
    # Readings in the wrong order still show then, since one of them has more blocks than its launch.
    is_merged = installed() is Release.ASCEND_3_6 and reading.block_dim < grid
    folded = (min(grid, cores) for cores in (chip.vector_cores, chip.cube_cores))
    if reading.block_dim not in (grid, *folded) and not is_merged:
        raise Mismatch(
            f"launch {reading.index} of {reading.kernel} had a grid of {grid}, "
            f"but msprof gives Block Dim {reading.block_dim}"
        )
