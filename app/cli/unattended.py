"""What `worker` and `nightly` share: a backend that is named, and the flags of a nightly run."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from ..backends.registry import NAMES, find_backend
from ..core.errors import InputError
from ..tuner.budget import Budget
from ..tuner.suite import load_suite

if TYPE_CHECKING:
    from ..nightly.options import NightlyOptions
    from ..settings import Settings

_NAMES = f"{', '.join(NAMES[:-1])} or {NAMES[-1]}"
MAX_SECONDS = 10**8

NamedBackend = Annotated[str, typer.Option("--backend", metavar="NAME", help=f"{_NAMES}. There is no auto.")]


def named_backend(name: str, method: str | None) -> str:
    if name.strip().lower() == "auto":
        raise InputError(
            f"--backend must be {_NAMES}. With auto, a broken device would go unnoticed "
            "and be replaced by estimates"
        )
    return find_backend(name, method).name


@dataclass(frozen=True)
class NightFlags:
    suites: Annotated[
        list[str] | None,
        typer.Option(
            "--suite",
            metavar="NAME|FILE",
            help="A suite that nightly runs tune last. Repeatable. Default: TILETUNE_NIGHTLY_SUITES.",
        ),
    ] = None
    time_budget: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="A nightly run's device time. Default: TILETUNE_NIGHTLY_BUDGET_SECONDS, or 7200.",
        ),
    ] = None
    trials: Annotated[
        int | None,
        typer.Option(metavar="N", help="For each nightly tuning. Default: TILETUNE_NIGHTLY_TRIALS, or 30."),
    ] = None

    def options(self, settings: "Settings") -> "NightlyOptions":
        from ..nightly.options import NightlyOptions
        from ..store.pool.nightly import Limits

        seconds = settings.nightly_budget_seconds if self.time_budget is None else self.time_budget
        if self.time_budget is not None and not 0 < seconds <= MAX_SECONDS:
            raise InputError(f"--time-budget must be a positive number of seconds, not {seconds:g}")
        budget = Budget(settings.nightly_trials if self.trials is None else self.trials)
        limits = Limits(seconds, settings.nightly_step_seconds, budget.trials)
        names = self.suites or [name.strip() for name in settings.nightly_suites.split(",") if name.strip()]
        workloads = dict.fromkeys(workload for name in names for workload in load_suite(name))
        webhook = settings.nightly_webhook
        return NightlyOptions(limits, tuple(workloads), webhook.get_secret_value() if webhook else None)
