"""A snapshot of only what one kind of client can use. Its revision moves only when that does."""

import gzip
import hashlib
from collections import defaultdict
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from ...core import snapshot
from ...core.policy import WITHHELD, Policy
from ...core.results import Source
from ...core.serving import Misfit
from ...core.snapshot import Family, Withheld
from ...core.target import Target, Toolchain
from ...core.usage import ClientTarget, Why
from .served import ChipIndex, Served


class Audience(NamedTuple):
    policy: Policy
    toolchain: Toolchain
    kernel_hashes: frozenset[tuple[str, str]]
    """By operator. Of any other, the champions of every kernel source are sent."""


class FilteredSnapshot:
    def __init__(self, index: ChipIndex, audience: Audience) -> None:
        self._index = index
        self._usable: list[Served] = []
        """In rising precedence."""
        self._withheld: list[tuple[Why, Served]] = []
        """For each family that has no usable champion."""
        self._select(audience)
        digest = hashlib.sha256(index.chip.encode() + b"".join(served.digest for served in self._usable))
        # Reasons alone are worth a download only to a client that would otherwise never get one.
        if not self._usable:
            digest.update(repr([(why, one.family, one.target) for why, one in self._withheld]).encode())
        self.revision = digest.hexdigest()[:20]

    def compress(self) -> bytes:
        entries = [self._index.entry(served) for served in self._usable]
        groups: dict[tuple[Why, Target], list[Family]] = defaultdict(list)
        for why, served in self._withheld:
            groups[why, served.target].append(served.family)
        withheld = (Withheld(*reason, tuple(families)) for reason, families in groups.items())
        return gzip.compress(snapshot.assemble(self._index.chip, self.revision, entries, withheld), 5)

    def _select(self, audience: Audience) -> None:
        hashes = dict(audience.kernel_hashes)

        @cache
        def judge(op: str, source: Source, target: Target, bans: tuple[Target, ...]) -> Why | Misfit:
            return audience.policy.judge(
                ClientTarget(audience.toolchain, hashes.get(op)), source, target, bans
            )

        selected: list[tuple[int, Served]] = []
        for _, family in sorted(self._index.families().items()):
            usable, withheld = [], []
            for (source, target), rungs in family.items():
                if not rungs:
                    continue
                unbanned = judge(op := rungs[0][2].op, source, target, ())
                for _, standing, served in rungs:
                    bans = self._index.banned_on(served)
                    fit = judge(op, source, target, bans) if bans else unbanned
                    if isinstance(fit, str):
                        withheld.append((WITHHELD.index(fit), served.id, served))
                    else:
                        usable.append((standing, served))
            selected += usable
            if withheld and not usable:
                reason, _, served = min(withheld)
                self._withheld.append((WITHHELD[reason], served))
        self._usable = [served for _, served in sorted(selected, key=itemgetter(0))]
