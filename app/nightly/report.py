"""The end of a night: its report, stored first and then sent."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, get_args

from ..core.client import NoAnswer, exchange
from ..core.errors import HostError
from ..core.results import Method, is_estimate
from ..store import Store
from ..store.db.columns import storable
from ..store.pool.nightly import Night, NightEnding
from ..store.pool.nightly_steps import Reason, Step
from .operators import left_out
from .traffic import other_toolchains

VERSION = 1
EXIT_FAILED = 1
EXIT_REGRESSED = 3
SILENCE_SECONDS = 10
PAUSES_SECONDS = (0, 1, 4)
"""Before each try of the webhook."""

_log = logging.getLogger(__name__)


def conclude(
    store: Store, night: Night, status: NightEnding = "finished", error: str | None = None
) -> dict[str, Any] | None:
    """End the night and return its report, or None if another process has ended it."""
    steps = store.nightly_steps.close(night.id)
    environment = night.environment
    regressions = store.regressions.worst_first(environment.chip, environment.source, night.started_at)
    night = store.nightly.get(night.id) or night
    error = error and storable(error)
    failed = sum(step.status == "failed" for step in steps)
    still_open = sum(regression.resolution is None for regression in regressions)
    report = {
        "version": VERSION,
        "id": night.id,
        **asdict(environment),
        "methods": _methods(steps),
        "status": status,
        "error": error,
        "exit_status": EXIT_FAILED if failed or status != "finished" else EXIT_REGRESSED if still_open else 0,
        "text": _summary(night, status, steps, still_open),
        "started_at": night.started_at.isoformat(),
        "budget_seconds": night.limits.budget_seconds,
        "used_seconds": round(night.used_seconds, 3),
        "counts": _counts(steps),
        "regressions": [regression.to_json() for regression in regressions],
        "tuned": [item for step in steps for item in _tuned(step)],
        "other_toolchains": other_toolchains(store, environment),
        "left_out": left_out(store, environment),
        "problems": [step.to_json() for step in steps if step.error],
    }
    return report if store.nightly.end(night.id, status, error, report) else None


def deliver(store: Store, report: dict[str, Any], webhook: str) -> None:
    """A failure is logged and noted with the run. The report is stored by now, whatever happens here."""
    outcome = "delivered"
    try:
        post_json(webhook, report)
    except HostError as error:
        outcome = str(error)
        _log.warning("the report was not delivered", extra={"nightly": report["id"], "error": outcome})
    store.nightly.note_webhook(report["id"], outcome)


def post_json(url: str, body: object) -> None:
    """No message repeats the URL, since a webhook's is usually its secret."""
    for pause in PAUSES_SECONDS:
        time.sleep(pause)
        try:
            with exchange("POST", url, body, {}, SILENCE_SECONDS) as response:
                status = response.status
        except NoAnswer as error:
            problem = f"did not answer: {error}"
            continue
        except HostError as error:
            raise HostError(f"the webhook was not called: {error}") from None
        if status < 300:
            return
        problem = f"answered {status}"
        if status < 500 and status != 429:
            break
    raise HostError(f"the webhook {problem}")


def _tuned(step: Step) -> Iterator[dict[str, Any]]:
    """An item for each row count. They share the step's seconds."""
    results = {} if step.task.reason == "retime" else step.results()
    for workload, result in results.items():
        task = replace(step.task, workload=workload, other_rows=())
        yield replace(step, task=task, result=result, seconds=step.seconds / len(results)).to_json()


def _methods(steps: Sequence[Step]) -> list[Method]:
    """The workers of one pool need not all time alike."""
    return sorted({method for step in steps if step.result and (method := step.result["method"])})


def _counts(steps: Sequence[Step]) -> dict[str, dict[str, int]]:
    tally = Counter[tuple[str, str]]((step.task.reason, step.status) for step in steps)
    endings = ("done", "failed", "skipped", "deferred")
    return {reason: {ending: tally[reason, ending] for ending in endings} for reason in get_args(Reason)}


def _summary(night: Night, status: NightEnding, steps: Sequence[Step], still_open: int) -> str:
    retimed = sum(step.status == "done" and step.task.reason == "retime" for step in steps)
    tuned = sum(1 for step in steps for _ in _tuned(step))
    endings = Counter(step.status for step in steps)
    source = night.environment.source
    times: str = "estimates, not measured" if is_estimate(source) else source
    if methods := _methods(steps):
        times += f" {' and '.join(methods)}"
    return (
        f"Nightly run {night.id} on {night.environment.chip} ({times}) {status}: {retimed} timed again, "
        f"{tuned} tuned, {endings['failed']} failed, {endings['deferred']} deferred. "
        f"Open regressions: {still_open}."
    )
