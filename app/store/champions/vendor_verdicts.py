"""When a champion's new times matter to clients: only if they change who runs the vendor's call instead.

Times are noisy, so near a tie the verdict changes from night to night. Clients are left with either one.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...core.results import is_estimate
from ...core.row_ranges import RowRange

NEAR_TIE, NEAR_TIE_EAGER = 1.05, 1.10
"""How many times longer the slower side may take. Eager mode counts the host's time, which is noisier."""
_SCALES = (0.0, *(2.0**power for power in range(-6, 7)), float("inf"))
_EAGER = (1 << len(_SCALES)) - 1
_GRAPH = _EAGER + 1
_ALL = _GRAPH | _EAGER


class Verdicts(NamedTuple):
    """Each number has a bit for a graph's replay, and one for eager mode at each of `probed_rows`."""

    vendor: int = 0
    """Where the vendor's call is faster now."""
    told_vendor: int = 0
    told_ours: int = _ALL
    """Where a client may have been told either, since the chip's revision `since`."""
    since: int = 0


def probed_rows(rows: int, suits: RowRange) -> list[float]:
    return [min(max(rows * scale, suits[0]), suits[1]) for scale in _SCALES]


def verdicts(champion: Mapping[str, Any], earlier: Verdicts | None) -> Verdicts:
    """`champion` is its row, with `rows` and `suits`. `earlier` is None if nothing is known of its past."""
    vendor, tied = _compare(champion)
    ours = _ALL ^ vendor
    if earlier and not (vendor & earlier.told_ours | ours & earlier.told_vendor) & ~tied:
        return Verdicts(vendor, earlier.told_vendor | vendor, earlier.told_ours | ours, earlier.since)
    return Verdicts(vendor, vendor, ours, champion["revision"])


def _compare(champion: Mapping[str, Any]) -> tuple[int, int]:
    """Where the vendor is faster, as `Choice.vendor_is_faster` finds, and where that is a near tie."""
    ours, theirs = champion["time_us"], champion["vendor_time_us"]
    if theirs is None or is_estimate(champion["source"]):
        return 0, 0
    our_host, their_host = champion["host_time_us"], champion["vendor_host_time_us"] or 0
    if our_host is None:
        our_host = their_host = 0

    def judge(bits: int, one: float, other: float, tie: float) -> tuple[int, int]:
        return bits * (other < one), bits * (max(one, other) <= tie * min(one, other))

    def eager(bits: int, rows: float) -> tuple[int, int]:
        scale = rows / champion["rows"]
        return judge(bits, ours * scale + our_host, theirs * scale + their_host, NEAR_TIE_EAGER)

    first, last = (eager(_EAGER, rows) for rows in champion["suits"])
    # The ratio of the two sides moves one way as the rows grow.
    found = [first]
    if first != last:
        found = [
            eager(1 << bit, at) for bit, at in enumerate(probed_rows(champion["rows"], champion["suits"]))
        ]
    vendor, tied = map(sum, zip(judge(_GRAPH, ours, theirs, NEAR_TIE), *found, strict=True))
    return vendor, tied
