"""A snapshot of only what one kind of client can use. Its revision moves only when that does."""

import gzip
import hashlib
import json
from collections import defaultdict
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from ...core import snapshot
from ...core.policy import WITHHELD, Policy
from ...core.results import Source
from ...core.serving import Misfit, is_stale
from ...core.snapshot import Family, Withheld
from ...core.target import Target, Toolchain
from ...core.usage import ClientTarget, Why
from .expiry import Expired
from .served import ChipIndex, Served


class Audience(NamedTuple):
    policy: Policy
    toolchain: Toolchain
    kernel_hashes: frozenset[tuple[str, str]]
    """By operator. Of any other, the champions of every kernel source are sent."""


class FilteredSnapshot:
    def __init__(self, index: ChipIndex, audience: Audience, expired: Expired) -> None:
        self._index = index
        self._usable: list[tuple[int, Served]] = []
        self._withheld: list[tuple[Why, Served]] = []
        """For each family that has no usable champion."""
        configs, vendor = hashlib.sha256(index.chip.encode()), hashlib.sha256()
        self._verdicts_since = 0
        for served in self._select(audience, expired):
            configs.update(served.gist)
            vendor.update(b"%d " % served.verdicts.vendor)
            self._verdicts_since = max(self._verdicts_since, served.verdicts.since)
        # Reasons alone are worth a download only to a client that would otherwise never get one.
        if not self._usable:
            configs.update(
                repr([(why, _family(served), served.target) for why, served in self._withheld]).encode()
            )
        self._configs = configs.hexdigest()[:20]
        self._number = index.revision.number if index.revision else 0
        self.revision = f"{self._configs}-{vendor.hexdigest()[:8]}"
        self.etag = f"{self.revision}.{self._number}"

    def confirmed(self, etag: str) -> str | None:
        """The tag that a client with this one may go on with, or None if it needs the body."""
        revision, _, number = etag.partition(".")
        if revision == self.revision:
            return self.etag
        is_number = number.isdecimal() and len(number) < 20
        is_recent = is_number and self._verdicts_since <= int(number) <= self._number
        return etag if is_recent and revision.partition("-")[0] == self._configs else None

    def compress(self) -> bytes:
        entries = [self._index.entry(served) for _, served in sorted(self._usable, key=itemgetter(0))]
        groups: dict[tuple[Why, Target], list[Family]] = defaultdict(list)
        for why, served in self._withheld:
            groups[why, served.target].append(_family(served))
        withheld = (Withheld(*reason, tuple(families)) for reason, families in groups.items())
        return gzip.compress(snapshot.assemble(self._index.chip, self.revision, entries, withheld), 5)

    def _select(self, audience: Audience, expired: Expired) -> list[Served]:
        """Returns the usable champions, in an order that new times leave alone."""
        hashes = dict(audience.kernel_hashes)

        @cache
        def judge(op: str, source: Source, target: Target, bans: tuple[Target, ...]) -> Why | Misfit:
            return audience.policy.judge(
                ClientTarget(audience.toolchain, hashes.get(op)), source, target, bans
            )

        selected = []
        for _, family in sorted(self._index.families().items()):
            usable, withheld = [], []
            for (source, target), rungs in family.items():
                if not rungs:
                    continue
                unbanned = judge(op := rungs[0][2].op, source, target, ())
                for rows, standing, served in rungs:
                    bans = self._index.banned_on(served)
                    fit = judge(op, source, target, bans) if bans else unbanned
                    if isinstance(fit, str):
                        withheld.append((WITHHELD.index(fit), served.id, served))
                    elif is_stale(fit) and expired.covers(op, source, target, served.pinned):
                        withheld.append((WITHHELD.index("other_toolchain"), served.id, served))
                    else:
                        # Precedence changes with each timing, and counts only among equals.
                        usable.append((rows, fit, target.kernel_hash, standing, served))
            for *_, standing, served in sorted(usable, key=itemgetter(0, 1, 2, 3)):
                self._usable.append((standing, served))
                selected.append(served)
            if withheld and not usable:
                reason, _, served = min(withheld)
                self._withheld.append((WITHHELD[reason], served))
        return selected


def _family(served: Served) -> Family:
    entry = json.loads(served.entry)
    return served.op, entry["dtype"], served.width, tuple(sorted(entry["attrs"].items()))
