"""Which champions a client may use. The dispatcher asks here, and so does the server that filters for it."""

from collections.abc import Iterable
from dataclasses import dataclass

from .results import Source, is_estimate
from .serving import Misfit, is_banned, is_stale, misfit
from .target import Target
from .usage import ClientTarget, Why

WITHHELD: tuple[Why, ...] = ("other_toolchain", "other_kernel", "banned", "estimate")
"""Why a champion is not used. Of a family's several reasons, the earliest here is told."""


@dataclass(frozen=True)
class Policy:
    chip: str
    allow_estimates: bool
    allow_stale: bool

    def judge(
        self, client: ClientTarget, source: Source, target: Target, banned_on: Iterable[Target]
    ) -> Why | Misfit:
        """Why such a champion is withheld, or else how well it fits."""
        host = client.toolchain
        if client.kernel_hash not in (None, target.kernel_hash):
            return "other_kernel"
        # As a tuning run on that host names its target: a compiler counts only where there is no CANN.
        own = client.wanted(host)._replace(compiler=None if host.cann else host.compiler)
        if is_banned(target, banned_on, own._replace(kernel_hash=target.kernel_hash)):
            return "banned"
        if is_estimate(source) and not self.allow_estimates:
            return "estimate"
        wanted = client.wanted(target.toolchain)
        fit = misfit(source, target, wanted._replace(cann=host.cann) if is_estimate(source) else wanted)
        return "other_toolchain" if is_stale(fit) and not self.allow_stale else fit
