"""Hands a running model its configs, from memory."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from ..core.addresses import server_url
from ..core.calls import Call, call_text
from ..core.catalogue import spec_of
from ..core.catalogue.launcher import LauncherSpec
from ..core.chips import chip_name
from ..core.client import Client
from ..core.config import Config
from ..core.policy import Policy
from ..core.row_ranges import RowRange
from ..core.snapshot import MAX_BYTES, Family, family_of
from ..core.target import triton_version
from ..core.usage import ConfigFailure, Why
from ..core.workload import Workload
from . import lifetime, settings
from .answers import Answer, UsersCall, reach_of, workload_in
from .background import Background
from .choice import Choice
from .compilers import Compiler, UsersFunction, compilers, users_functions
from .demand import Counter, Demand, bucket
from .feed import Feed
from .problems import Problems, describe
from .settings import log
from .sources import FileSource, ServerSource
from .table import Table
from .warming import checked_rows, to_warm

FIRST_WAIT_SECONDS = 1.5
WAIT_SECONDS = 10.0
SILENCE_SECONDS = 30.0
MAX_ANSWERS = 16384
_EXIT_WAIT_SECONDS = 1.0
_POSTING = "demand was not posted"
_WARNINGS: dict[Why | None, str] = {
    "other_toolchain": "calls run the default, since their champions are for another toolchain",
    "other_kernel": "calls run the default, since their champions are for other kernels",
}
_VENDOR, _USERS = object(), object()


@dataclass(frozen=True, slots=True)
class _View:
    """A table with the answers given from it. They are replaced as one, so no answer outlives its table."""

    table: Table
    answers: dict[object, tuple[Choice, Counter]] = field(default_factory=dict)
    stamp: object = field(default_factory=object)


class Dispatcher:
    """Safe under threads and across a fork. No fault of the service or of a snapshot reaches a caller."""

    _view: _View

    def __init__(
        self,
        chip: str,
        url: str | None = None,
        snapshot: str | os.PathLike[str] | None = None,
        allow_estimates: bool | None = None,
        *,
        allow_stale: bool | None = None,
        refresh_seconds: float | None = None,
        wait: float = FIRST_WAIT_SECONDS,
    ) -> None:
        """What is left out comes from its `TILETUNE_` setting; `url` and `snapshot` only if both are.

        A file is read here, and a service gets `wait` seconds to answer. With `wait=0` nothing is read
        until the first lookup, and then in the background.
        """
        self.chip = chip_name(chip)
        policy = Policy(
            self.chip,
            settings.flag("ALLOW_ESTIMATES") if allow_estimates is None else allow_estimates,
            settings.flag("ALLOW_STALE") if allow_stale is None else allow_stale,
        )
        if url is None and snapshot is None:
            url, snapshot = settings.text("URL"), settings.text("SNAPSHOT")
        self._interval = settings.refresh_seconds(refresh_seconds)
        self._problems = Problems()
        self._client: Client | None = None
        if url:
            with self._problems.tolerating("the service is not used"):
                address = server_url(url, "TILETUNE_URL")
                self._client = Client(address, settings.text("CLIENT_TOKEN"), SILENCE_SECONDS, MAX_BYTES)
        server = ServerSource(self._client, policy) if self._client else None
        file = FileSource(Path(snapshot), self.chip) if snapshot else None
        self.feed = Feed(server, file, policy, self._interval, self._problems, self._follow)
        self._failed: dict[tuple[Family, Config], str] = {}
        self._model = settings.model()
        self._descriptions: dict[Workload, tuple[Workload, Call]] = {}
        self._warned_of: dict[Why, Workload] = {}
        self._frozen = False
        self._begin_process(self.feed.latest)
        lifetime.living.add(self)
        if wait > 0:
            self._start(wait)

    def lookup(self, op: str, dtype: object, shape: Sequence[int], **attrs: object) -> Config | None:
        """The config to run, or None for the default rule. It counts as a call of the workload."""
        key = (op, dtype, shape, *attrs.items()) if attrs else (op, dtype, shape)
        try:
            choice, counter = self._view.answers[key]
        except KeyError:
            if isinstance(shape, tuple) and shape[:1] == (0,):
                return None
            choice, counter = self._answer(key, Workload.create(op, dtype, shape, attrs))
        except TypeError:  # Such as a shape in a list, which is no key.
            return self.choose(Workload.create(op, dtype, shape, attrs)).config
        counter.calls += 1
        return choice.config

    def explain(self, op: str, dtype: object, shape: Sequence[int], **attrs: object) -> Choice:
        """What `lookup` would give, and why."""
        self._start()
        return self._resolve(self._view.table, Workload.create(op, dtype, shape, attrs))

    def choose(self, workload: Workload, calls: int = 1) -> Choice:
        """`lookup` for a caller that has the workload at hand."""
        choice, counter = self._view.answers.get(workload) or self._answer(workload, workload)
        counter.calls += calls
        return choice

    def answer(self, workload: Workload, call: UsersCall | None = None) -> Answer:
        """For a caller that keeps the answer, and passes it to `count` at each call."""
        view = self._view
        known = None if call else view.answers.get(workload)
        key = (_USERS, workload) if call else workload
        return Answer(*(known or self._answer(key, workload, call, view)), view.stamp)

    def count(self, answer: Answer) -> bool:
        """Count a call, unless the answer no longer holds."""
        if answer.stamp is not self._view.stamp:
            return False
        answer.counter.calls += 1
        return True

    def reach(self, workload: Workload, call: UsersCall | None = None) -> RowRange:
        """The row counts that get the same answer. Tell its counter of each before it is counted.

        The caller must know that the call fits the same families at each of them.
        """
        table, is_any = self._view.table, bool(call and call.any_config_is_right)
        readings = [workload, *(_other_readings(table, workload, call) if call else ())]
        reaches = (
            reach_of(
                one, table.cuts(family_of(one)), partial(self._resolve, table, any_config_is_right=is_any)
            )
            for one in readings
        )
        firsts, lasts = zip(*reaches, strict=True)
        return max(firsts), min(lasts)

    def families(self, op: str) -> list[Family]:
        """Those that have a champion in effect."""
        return self._view.table.families(op)

    def count_vendor(self, workload: Workload) -> None:
        """Count a call that ran the vendor's operator."""
        answers, key = self._view.answers, (_VENDOR, workload)
        if (answer := answers.get(key)) is None:
            answer = answers[key] = self.choose(workload, 0), self._demand.counter(workload, ("vendor", None))
        answer[1].calls += 1

    def takes_description(self, workload: Workload) -> bool:
        """A bucket keeps its first workload, or its demand would scatter over many row counts."""
        return self._descriptions.get(bucket(workload), (workload,))[0] == workload

    def describe(self, workload: Workload, call: Call) -> None:
        """Post this description of a decorated function's call with its demand, so that it can be tuned."""
        with self._problems.tolerating(f"the calls of {workload.op} cannot be described to the service"):
            call_text(call)
            if self.takes_description(workload):
                self._descriptions[bucket(workload)] = workload, call
            if len(self._descriptions) > MAX_ANSWERS:
                self._descriptions.pop(next(iter(self._descriptions)), None)

    def captured(self, workload: Workload) -> None:
        """Count a workload at least once in each post from now on: a graph's replays run no Python."""
        self._demand.capture(self.answer(workload).counter)

    def reject(self, choice: Choice, error: Exception) -> Choice:
        """Stop serving a config that does not compile here, and give the choice that takes its place."""
        assert choice.champion is not None
        workload, config, reason = choice.champion.workload, choice.champion.config, describe(error)
        key = family_of(workload), config
        with self._lock:
            is_news = key not in self._failed
            self._failed.setdefault(key, reason)
            self._view = _View(self._view.table)
        if is_news:
            log.warning("tiletune: %s runs the default, since [%s] failed: %s", workload, config.key, reason)
            self._demand.failures.append(ConfigFailure(workload, config, reason))
        return _after_failure(choice, reason)

    def refresh(self, timeout: float = WAIT_SECONDS) -> bool:
        """Fetch the snapshot now. False if that failed, or if it is still going on after `timeout`."""
        return self.feed.refresh(timeout)

    def flush(self, timeout: float = WAIT_SECONDS) -> bool:
        """Post the demand now. False if that failed, or if it is still going on after `timeout`."""
        if not (self._client and self._demand.is_pending):
            return True
        return self._poster.run(timeout) and _POSTING not in self._problems.causes

    def warmup(
        self,
        workloads: Iterable[Workload] = (),
        *,
        rows: Iterable[int] = (),
        device: Any = None,
        timeout: float = WAIT_SECONDS,
    ) -> list[Choice]:
        """Fetch the newest champions, compile them and switch to them, even while frozen.

        It covers `workloads` and those called so far, each also at its tuned row counts and at `rows`; with
        neither, every champion. It returns the choices that it compiled. A process without torch or Triton
        has no kernels, and only switches.
        """
        sizes, has_kernels = checked_rows(list(rows)), "torch" in sys.modules and triton_version()
        compiler = compilers().compiler_for(self.chip, device) if has_kernels else None
        known = [*workloads, *(choice.workload for choice, _ in self._view.answers.copy().values())]
        counted = [counter.workload for counter in self._demand.counters()]
        was_frozen, self._frozen = self._frozen, True
        try:
            self.feed.refresh(timeout, names_all=True)
            table = self.feed.latest
            wanted = to_warm(table, known, counted, sizes, self._problems)
            choices = list(filter(None, (self._warm(table, workload, compiler) for workload in wanted)))
            with self._lock:
                self._switch_to(table)
        finally:
            if not was_frozen:
                self.unfreeze()
        return choices

    def freeze(self) -> None:
        """Hold the configs that are in effect, until `warmup` or `unfreeze`. Fetching and demand go on."""
        with self._lock:
            self._frozen = True

    def unfreeze(self) -> None:
        self._frozen = False
        self._follow()

    @property
    def frozen(self) -> bool:
        return self._frozen

    @property
    def is_idle(self) -> bool:
        """Whether there is neither a service nor a snapshot file, so that every call runs the default."""
        return not self.feed.has_source

    @property
    def revision(self) -> str | None:
        """Of the snapshot in effect. Ranks with one toolchain and one revision are served alike."""
        snapshot = self._view.table.snapshot
        return snapshot.revision if snapshot else None

    @property
    def problems(self) -> list[str]:
        """The warnings that still hold."""
        return [f"{what}: {cause}" for what, cause in self._problems.causes.copy().items()]

    def close(self) -> None:
        """Post the last demand and end the threads. Lookups still answer."""
        lifetime.living.discard(self)
        self.feed.stop()
        if self._client and self._demand.is_pending:
            self._demand.read_hashes()
            self._is_closing = True
            self._poster.run(_EXIT_WAIT_SECONDS, last_chance=True)
        self._poster.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _begin_process(self, table: Table) -> None:
        self._lock = threading.Lock()
        self._demand = Demand(self.chip, self._model, self._descriptions)
        self._view = _View(table)
        interval = self._interval or settings.DEFAULT_REFRESH_SECONDS
        self._poster = Background(self._post, interval, "tiletune-demand")
        self._started = self._is_closing = False

    def _after_fork(self) -> None:
        """The child has no threads, may have inherited a held lock, and must not post its parent's calls."""
        self.feed.begin_process()
        self._begin_process(self._view.table)
        self._follow()

    def _start(self, wait: float = 0) -> None:
        if not self._started:
            self._started = True
            if self._client:
                self._poster.start()
                lifetime.close_with_multiprocessing()
            self.feed.start(wait)

    def _follow(self) -> None:
        with self._lock:
            if not self._frozen and self._view.table is not self.feed.latest:
                self._switch_to(self.feed.latest)

    def _switch_to(self, table: Table) -> None:
        self._view = _View(table)
        for why, workload in self._warned_of.copy().items():
            if table.outcome(table.resolve(workload))[1] != why:
                self._warned_of.pop(why, None)
                self._problems.causes.pop(_WARNINGS[why], None)

    def _answer(
        self, key: object, workload: Workload, call: UsersCall | None = None, view: _View | None = None
    ) -> tuple[Choice, Counter]:
        view = view or self._view
        if len(view.answers) >= MAX_ANSWERS:
            view.answers.clear()
        choice = self._resolve(view.table, workload, bool(call and call.any_config_is_right))
        if call and not choice.champion:
            others = _other_readings(view.table, workload, call)
            choices = (self._resolve(view.table, other) for other in others)
            choice = next((one for one in choices if one.champion), choice)
            workload = choice.workload
        _, why = outcome = view.table.outcome(choice)
        answer = view.answers[key] = choice, self._demand.counter(workload, outcome)
        if why and why in _WARNINGS and self._warned_of.setdefault(why, workload) is workload:
            self._problems.note(_WARNINGS[why], f"{workload}: {choice.reason}")
        self.feed.operators.add(workload.op)
        self._start()
        return answer

    def _resolve(self, table: Table, workload: Workload, any_config_is_right: bool = False) -> Choice:
        choice = table.resolve(workload, any_config_is_right)
        reason = self._failed.get((family_of(workload), choice.config)) if choice.config else None
        return choice if reason is None else _after_failure(choice, reason)

    def _warm(self, table: Table, workload: Workload, compiler: Compiler | None) -> Choice | None:
        functions = [one for one in users_functions if one.name == workload.op]
        choice = self._resolve(table, workload, any(one.any_config_is_right for one in functions))
        if isinstance(spec_of(workload.op, import_plugins=True), LauncherSpec):
            compiler = partial(_warm_functions, functions, self.chip)
        try:
            return choice if compiler is None or compiler(choice) else None
        except Exception as error:
            if choice.config is None or compiler is None:
                raise
            # If the default fails too, the host is at fault and the config is not.
            if compiler(_after_failure(choice, "")):
                return self.reject(choice, error)
            self._problems.note(f"{workload.op} is not warmed up", describe(error))
            return None

    def _post(self) -> float | None:
        return self._problems.attempt(_POSTING, self._send_demand)

    def _send_demand(self) -> None:
        assert self._client is not None
        if self._is_closing:
            refusal = self._demand.post_last(self._client, _EXIT_WAIT_SECONDS)
        else:
            refusal = self._demand.post(self._client)
        if refusal:
            self._problems.note("the service refused some demand", refusal)
        if self._demand.is_full:
            self._demand.make_room()
            with self._lock:
                self._view = _View(self._view.table)


def _other_readings(table: Table, workload: Workload, call: UsersCall) -> Iterator[Workload]:
    others = (workload_in(family, workload.rows) for family in table.families(workload.op))
    return (one for one in others if one != workload and call.fits(one))


def _warm_functions(functions: list[UsersFunction], chip: str, choice: Choice) -> bool:
    """A factory's functions share one name."""
    return sum(one.warm_up(chip, choice) for one in functions) > 0


def _after_failure(choice: Choice, reason: str) -> Choice:
    return Choice(choice.workload, "default", f"the served config failed: {reason}", None, choice.champion)
