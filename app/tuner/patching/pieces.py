"""A family's rows, divided as the serving rule divides them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...core.config import Config
from ...core.policy import Policy
from ...core.results import is_estimate
from ...core.row_ranges import RowRange
from ...core.target import Toolchain
from ...core.usage import ClientTarget
from ...core.workload import Workload
from ...store.champions.served import ChipIndex, Served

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


def served_pieces(
    index: ChipIndex, workload: Workload, client: ClientTarget, allow_estimates: bool
) -> list[Piece]:
    """In rising order. As for any client, a champion of another toolchain serves where no other does."""
    policy = Policy(index.chip, allow_estimates, allow_stale=True)
    return [piece_of(*span) for span in index.spans(workload, client, policy)]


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
    how = "Partly an estimate" if len(kinds) > 1 else "An estimate" if any(kinds) else "Measured"
    return f"{chip}, {toolchains}: {', and '.join(claims)}. {how}."


def piece_of(first: int, last: int, champion: Served) -> Piece:
    ratio = (
        champion.default_time_us / champion.time_us if champion.default_time_us and champion.time_us else None
    )
    gain = Gain(ratio, is_estimate(champion.source), champion.target.toolchain)
    return Piece(
        (first, last), champion.config, min(max(champion.rows, first), last), (gain,), champion.pinned
    )
