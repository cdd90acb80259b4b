"""The gate: which errors are new since an earlier report, and which launches have become slower."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ...core.errors import InputError, quoted
from .findings import Finding
from .matching import Launch, former_names, launches_of, match
from .report import Item

MAX_BYTES = 64 << 20
_DEFAULT_SLOWDOWN = 5.0


@dataclass(frozen=True)
class Slowdown:
    old: Launch
    new: Launch
    old_us: float
    new_us: float


@dataclass(frozen=True)
class Comparison:
    new_findings: list[list[Finding]]
    """For each item."""
    slowdowns: list[Slowdown]
    matched: set[int]
    """The indexes of the items that have a launch in the baseline."""


def parse_slowdown(text: str | None) -> float:
    """In percent."""
    if text is None:
        return _DEFAULT_SLOWDOWN
    if not (found := re.fullmatch(r"\s*(\d{1,9}(?:\.\d*)?|\.\d+)\s*%?\s*", text)):
        raise InputError(f"--max-slowdown {quoted(text)} is not a percentage, such as 5 or 2.5%")
    return float(found[1])


def read_baseline(path: Path, chip: str) -> list[Item]:
    def refused(reason: str) -> InputError:
        return InputError(f"--baseline {quoted(str(path))}: {reason}")

    again = "Make it with `tiletune check --run COMMAND --json > FILE`"
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise refused(str(error.strerror)) from error
    if len(data) > MAX_BYTES:
        raise refused(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    if not data.strip():
        raise refused(f"it is empty. {again}")
    try:
        items = TypeAdapter(list[Item]).validate_python(json.loads(data))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the document"
        raise refused(
            f"it is no report of this release's `check --run` ({quoted(place)}: {first['msg']}). {again}"
        ) from error
    except (ValueError, RecursionError) as error:
        raise refused(f"it is not JSON ({error}). {again}") from error
    if other := next((item.chip for item in items if item.chip != chip), None):
        raise refused(f"it was made for the chip {quoted(other)}, and this check is for {chip}")
    return items


def compare(old: Sequence[Item], new: Sequence[Item], percent: float) -> Comparison:
    names = former_names(old, new)
    before, now = launches_of(old), launches_of(new)
    partners: dict[int, set[int]] = defaultdict(set)
    lines: dict[int, set[str]] = defaultdict(set)
    for launch, former in match(before, now, names).items():
        partners[launch.index].add(former.index)
        lines[former.index].add(launch.item.location)
    findings = []
    for index, item in enumerate(new):
        if index in partners:
            findings.append(_new_findings(item, [old[one] for one in partners[index]], is_same_launch=True))
            continue
        # A new shape may meet a fault that its line, or a launch that has gone, is known to have.
        kin = [
            one
            for at, one in enumerate(old)
            if one.kernel == names[item.kernel] and (at not in lines or item.location in lines[at])
        ]
        findings.append(_new_findings(item, kin, is_same_launch=False))
    slowdowns = []
    for launch, former in match(_as_autotuned(before), _as_autotuned(now), names).items():
        old_us, new_us = former.shape.estimate_us, launch.shape.estimate_us
        if old_us and new_us and round(100 * (new_us / old_us - 1), 6) > percent:
            slowdowns.append(Slowdown(former, launch, old_us, new_us))
    slowdowns.sort(key=lambda one: one.old_us / one.new_us)
    return Comparison(findings, slowdowns, set(partners))


def without_figures(message: str) -> str:
    """What the findings of one cause have in common. A digit in a name stays."""
    return re.sub(r"(?<!\w)-?\d[\da-fx.]*", "#", message)


def _as_autotuned(launches: list[Launch]) -> list[Launch]:
    """On a device an autotuner runs its fastest config, so only that one's time counts."""
    groups: dict[object, list[Launch]] = defaultdict(list)
    for one in launches:
        flags = [value for value in one.item.config.values() if type(value) is not int]
        groups[one.item.kernel, one.item.location, one.data, repr((one.shape.scalars, flags))].append(one)
    kept = set()
    for group in groups.values():
        trials = [one.item.autotune_trial for one in group]
        if not any(trials):
            kept.update(group)
        elif not all(trials):
            kept.add(min(group, key=lambda one: one.shape.estimate_us or float("inf")))
    return [one for one in launches if one in kept]


def _new_findings(item: Item, former: list[Item], is_same_launch: bool) -> list[Finding]:
    new = []
    in_source = [one for one in item.findings if one.location != item.location]
    for finding in item.findings:
        if finding in in_source:
            continue
        had = [_has(one, finding, item) for one in former]
        if finding.kind == "ub_overflow" and is_same_launch:
            is_known = all(had)
        elif finding.kind in ("ub_overflow", "compile_error") and not is_same_launch:
            alike = (one.config == item.config and one.dtypes == item.dtypes for one in former)
            is_known = any(has and same for has, same in zip(had, alike, strict=True))
        else:
            is_known = any(had)
        if not is_known:
            new.append(finding)
    return new + _new_in_source(in_source, item, former)


def _has(old: Item, finding: Finding, item: Item) -> bool:
    """An overflow is new on a release of CANN that took the launch before."""
    if finding.kind == "ub_overflow" and not item.overflows_by_cann.keys() <= old.overflows_by_cann.keys():
        return False
    return any(
        one.kind == finding.kind and one.severity in (finding.severity, "error") for one in old.findings
    )


def _new_in_source(findings: list[Finding], item: Item, former: list[Item]) -> list[Finding]:
    """Each old finding accounts for one: of the same statement and tensor, or else of either."""

    def parts(finding: Finding, kernel: str) -> tuple[str, str]:
        sentence, _, statement = finding.message.partition("\n")
        return without_figures(sentence.replace(kernel, "", 1)), statement

    known = list(
        {(one.kind, one.location, *parts(one, old.kernel)) for old in former for one in old.findings}
    )
    known.sort()
    tests: list[Callable[[tuple[str, ...], tuple[str, ...]], bool]] = [
        lambda old, new: old == new,
        lambda old, new: old[0] == new[0] or old[1] == new[1],
    ]
    left = list(findings)
    for is_alike in tests:
        for finding in list(left):
            mine = parts(finding, item.kernel)
            if old := next(
                (one for one in known if one[0] == finding.kind and is_alike(one[2:], mine)), None
            ):
                known.remove(old)
                left.remove(finding)
    return left
