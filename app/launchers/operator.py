"""A user's decorated function behind the tuner's protocol."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial

from ..core.catalogue import OperatorSpec
from ..core.checked_rows import Tiles, rows_to_watch
from ..core.chips import Chip
from ..core.config import Config
from ..core.deadline import ensure_time_left, seconds_left
from ..core.errors import CannotCall, InputError
from ..core.host_memory import ensure_room
from ..core.results import Rejection
from ..core.row_ranges import RowRange
from ..core.values import DTYPE_BYTES
from ..core.workload import Workload
from ..isolation import ChildCrash, ChildFailure, ChildTimeout
from ..operators.protocol import KnownCalls, OnDevice, Prepared, Tunable
from ..operators.request import KernelRequest
from . import loading, planning
from .calls import call_cache
from .calls.examples import COPIES
from .checking.verdict import Checker, check_in_interpreter, watch_in_interpreter
from .running import Runner

_REMEMBERED = 1024
"""The plan of a range asks about a few hundred row counts, each several times."""
_RUNS = 8
"""A check may also run the default config, other inputs, and the trials that measure rounding."""
_WATCH_SECONDS = 60.0
_log = logging.getLogger(__name__)


@dataclass
class _Known:
    space: planning.CallSpace
    """Without its candidates, which may be thousands."""
    launches: dict[Config, list[KernelRequest] | str] = field(default_factory=dict)


class LauncherOperator(Tunable):
    def resolve(self, workload: Workload, chip: Chip, known: KnownCalls | None) -> Workload:
        """With the attributes that its call decides. It first takes up the calls that others described."""
        before = call_cache.of_width(workload.op, workload.width)
        workload, call = planning.resolve(chip, workload, known)
        after = call_cache.of_width(workload.op, workload.width)
        if workload in before and before[workload] != after.get(workload):
            # What was learnt from the description that has been replaced.
            _known.cache_clear()
            planning.stand_in(chip).close()
        if known:
            known.keep({workload: call})
        return workload

    def default(self, workload: Workload, chip: Chip) -> Config:
        """The user's own, which may not fit."""
        return _known(workload, chip, self.spec).space.default

    def candidates(self, workload: Workload, chip: Chip) -> list[Config]:
        """Raises `CannotCall` if none gets as far as a launch, since no config is then to blame."""
        default = self.default(workload, chip)
        found = self._launches(workload, chip, [default, *self.choices(workload, chip)])
        if all(isinstance(launches, str) for launches in found.values()):
            raise CannotCall(f"whatever the config, {found[default]}")
        return list(found)

    def choices(self, workload: Workload, chip: Chip) -> list[Config]:
        return planning.ask(chip, planning.space_of, workload).candidates

    def requests(self, workload: Workload, config: Config, chip: Chip) -> list[KernelRequest]:
        if isinstance(requests := self._launches(workload, chip, [config])[config], str):
            raise InputError(requests)
        return requests

    def min_bytes(self, workload: Workload) -> int:
        """Of the one tensor that the workload tells of. Nothing tells what else the function must move."""
        return workload.rows * workload.width * DTYPE_BYTES.get(workload.dtype, 1)

    def host_bytes(self, workload: Workload) -> int:
        return COPIES * self.min_bytes(workload)

    def check_offline(
        self, workload: Workload, config: Config, chip: Chip, time_limit: float, deadline: float | None
    ) -> Rejection | None:
        """At its real shape, since only the launcher knows how its grid follows the rows."""
        ensure_room(workload, self.host_bytes(workload))
        limit = seconds_left(deadline, _RUNS * time_limit)
        try:
            return planning.stand_in(chip).call(check_in_interpreter, workload, chip, config, timeout=limit)
        except (ChildCrash, ChildFailure, ChildTimeout) as error:
            ensure_time_left(deadline)
            return Rejection("unchecked", f"the interpreter cannot run it: {error}")

    def on_device(self, workload: Workload, chip: Chip, device: str) -> OnDevice:
        return _OnDevice(workload, chip, device)

    def row_counts(self, workload: Workload, chip: Chip) -> list[int] | None:
        return planning.ask(chip, loading.row_counts, workload)

    def tiles(self, workload: Workload, config: Config, chip: Chip) -> Tiles:
        """The knobs' values, and the constants that differ from the default's, which may be computed."""
        configs = config, self.default(workload, chip)
        launches = self._launches(workload, chip, configs)
        ours, theirs = (_constants(launches[one]) for one in configs)
        return Tiles(
            _sizes([*configs[0].values(), *(value for _, value in ours - theirs)]),
            _sizes([*configs[1].values(), *(value for _, value in theirs - ours)]),
        )

    def offers(self, workload: Workload, config: Config, chip: Chip) -> bool:
        return planning.ask(chip, _is_offered, workload, config)

    def watch(self, workload: Workload, config: Config, chip: Chip, suits: RowRange) -> Rejection | None:
        """First at few rows, since the interpreter is slow. Only a fault within the range bans."""
        tiles, suspicion = self.tiles(workload, config, chip), None
        reason = "the interpreter can judge none of its row counts"
        fewest = rows_to_watch(workload, (1, suits[1]), tiles)
        for counts in (fewest, rows_to_watch(workload, suits, tiles), [workload.rows]):
            try:
                found = planning.stand_in(chip).call(
                    watch_in_interpreter, workload, chip, config, counts, timeout=_WATCH_SECONDS
                )
            except (ChildCrash, ChildFailure, ChildTimeout, InputError) as error:
                reason = str(error)
                break
            if found:
                rows, fault = found.popitem()
                if not fault:
                    return None
                detail = f"at {rows} rows: {fault.detail}"
                if suits[0] <= rows <= suits[1]:
                    return Rejection(fault.cause, detail)
                suspicion = Rejection("unchecked", f"{detail}; its own rows could not be watched")
        if not suspicion:
            # What the interpreter cannot run says nothing against the device's checks.
            _log.warning("The memory accesses of %s [%s] were not watched: %s", workload, config.key, reason)
        return suspicion

    def _launches(
        self, workload: Workload, chip: Chip, configs: Sequence[Config]
    ) -> dict[Config, list[KernelRequest] | str]:
        known = _known(workload, chip, self.spec)
        if missing := [config for config in dict.fromkeys(configs) if config not in known.launches]:
            found = planning.ask(chip, planning.record, workload, missing, planning.device_for(chip))
            known.launches.update(zip(missing, found, strict=True))
            requests = (request for one in found if not isinstance(one, str) for request in one)
            kernels = frozenset(name for one in requests for _, name in one.functions)
            _warn_of_unhashed(workload.op, kernels - known.space.hashed_kernels)
        return {config: known.launches[config] for config in configs}


class _OnDevice(OnDevice):
    def __init__(self, workload: Workload, chip: Chip, device: str) -> None:
        self._workload, self._chip, self._device = workload, chip, device

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self._workload, self._device)

    @cached_property
    def _checker(self) -> Checker:
        return Checker(self._workload, self._chip, self._device)

    def release(self) -> None:
        vars(self).pop("_runner", None)

    def check(self, config: Config) -> Rejection | None:
        return self._checker.check(config)

    def prepare(self, config: Config) -> Prepared:
        runner = self._runner
        runner.compile(config)
        return Prepared(partial(runner.run, config), partial(runner.run_announcing, config), runner.restore)

    def model_call(self, config: Config) -> Callable[[], object]:
        return self.prepare(config).run


def _is_offered(workload: Workload, config: Config) -> bool:
    """By the test that a served call makes."""
    function, example = loading.call_of(workload)
    arguments = example.on_meta()
    try:
        function.settings(arguments, config)
    except InputError:
        return False
    return True


def _constants(launches: list[KernelRequest] | str) -> set[tuple[str, int]]:
    requests = [] if isinstance(launches, str) else launches
    named = ((name, one.arguments.get(name)) for one in requests for name in one.constexprs)
    return {(name, value) for name, value in named if type(value) is int}


def _sizes(values: Iterable[object]) -> set[int]:
    return {value for value in values if type(value) is int and value > 0}


@lru_cache(_REMEMBERED)
def _known(workload: Workload, chip: Chip, _definition: OperatorSpec) -> _Known:
    return _Known(planning.ask(chip, planning.space_of, workload, False))


@lru_cache(_REMEMBERED)
def _warn_of_unhashed(op: str, missed: frozenset[str]) -> None:
    if missed:
        _log.warning(
            "The source of %s does not name %s, so an edit there will not make its champions stale",
            op,
            ", ".join(sorted(missed)),
        )
