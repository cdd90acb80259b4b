"""A family's rows, divided as the serving rule divides them."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

from ...core import serving
from ...core.config import Config
from ...core.integers import round_up
from ...core.policy import Policy
from ...core.results import is_estimate
from ...core.row_ranges import RowRange
from ...core.target import Toolchain
from ...core.usage import ClientTarget
from ...core.workload import Workload
from ...store.champions.expiry import Expired
from ...store.champions.served import ChipIndex, Served
from ...store.db.rows import family_key

LEAST_GAIN = 1.01


@dataclass(frozen=True)
class Gain:
    ratio: float | None
    """Of the default's time to the config's. None where the default has no time."""
    is_estimate: bool
    toolchain: Toolchain


@dataclass(frozen=True)
class Piece:
    rows: RowRange
    config: Config
    tuned: int
    """A row count in the range, as near as can be to one that the config was tuned at."""
    gains: tuple[Gain, ...]
    pinned: bool = False

    @property
    def gains_enough(self) -> bool:
        """A person's pin needs no gain."""
        return self.pinned or any(one.ratio is None or one.ratio >= LEAST_GAIN for one in self.gains)


def workload_of(served: Served) -> Workload:
    op, dtype, width, attrs = served.family
    return Workload(op, dtype, served.rows, width, attrs)


def served_pieces(
    index: ChipIndex, workload: Workload, client: ClientTarget, allow_estimates: bool, expired: Expired
) -> list[Piece]:
    """In rising order. As for any client, a champion of another toolchain serves where no other does."""
    policy, step = Policy(index.chip, allow_estimates, allow_stale=True), workload.row_multiple
    family = index.families().get(family_key(workload), {})
    judged = ((policy.judge(client, *conditions, ()), rungs) for conditions, rungs in family.items())
    ladders = [(fit, rungs) for fit, rungs in judged if not isinstance(fit, str)]

    def is_withheld(one: Served) -> bool:
        is_banned = isinstance(policy.judge(client, one.source, one.target, index.banned_on(one)), str)
        return is_banned or expired.covers(one.op, one.source, one.target, one.pinned)

    # The choice changes only where a range ends, or halfway by ratio between two champions.
    champions = [one for _, rungs in ladders for _, _, one in rungs]
    starts = {start for one in champions for start in (one.suits[0], one.suits[1] + 1)}
    starts |= {math.isqrt(a.rows * b.rows) + more for a, b in combinations(champions, 2) for more in (0, 1)}
    spans: list[tuple[int, int, Served]] = []
    for first, end in pairwise(sorted({round_up(one, step) for one in starts})):
        if found := serving.choose(first, ladders, lambda one: one.suits, is_withheld):
            if spans and spans[-1][1:] == (first - step, found[0]):
                first = spans.pop()[0]
            spans.append((first, end - step, found[0]))
    return [piece_of(*span) for span in spans]


def joined(pieces: Sequence[Piece], step: int) -> list[Piece]:
    """Neighbours with one config become one."""
    found: list[Piece] = []
    for one in pieces:
        if found and (last := found[-1]).config == one.config and last.rows[1] + step == one.rows[0]:
            rows, pinned = (last.rows[0], one.rows[1]), last.pinned or one.pinned
            found[-1] = replace(last, rows=rows, gains=(*last.gains, *one.gains), pinned=pinned)
        else:
            found.append(one)
    return found


def summary(chip: str, pieces: Sequence[Piece], replaces_autotuner: bool) -> str:
    """For the comment in the patch."""
    gains = [gain for one in pieces for gain in one.gains]
    toolchains = " and ".join(dict.fromkeys(str(one.toolchain)[:80] for one in gains))
    ratios = sorted(one.ratio for one in gains if one.ratio)
    claims = []
    if replaces_autotuner:
        claims.append("saves the autotuner's trials")
    elif ratios:
        claims.append(
            " to ".join(dict.fromkeys(f"{one:.2f}" for one in (ratios[0], ratios[-1]))) + " times as fast"
        )
    if len(ratios) < len(gains) and not replaces_autotuner:
        claims.append("runs where the launcher's own config does not")
    kinds = {one.is_estimate for one in gains}
    how = (
        "Partly an estimate"
        if len(kinds) > 1
        else "An estimate, not run on a device"
        if any(kinds)
        else "Measured"
    )
    return f"{chip} with {toolchains}: {', and '.join(claims)}. {how}."


def piece_of(first: int, last: int, champion: Served) -> Piece:
    ratio = (
        champion.default_time_us / champion.time_us if champion.default_time_us and champion.time_us else None
    )
    gain = Gain(ratio, is_estimate(champion.source), champion.target.toolchain)
    config = Config(json.loads(champion.entry)["config"])
    return Piece((first, last), config, min(max(champion.rows, first), last), (gain,), champion.pinned)
