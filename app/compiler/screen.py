"""The compile screen: the compiler's verdict on configs, before any reaches a device."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import Self

import torch

from ..core.chips import Chip
from ..core.config import Config
from ..core.deadline import ensure_time_left, seconds_left
from ..core.errors import HostError, InputError, TiletuneError
from ..core.kernel_hash import kernel_hash
from ..core.paths import cache_folder
from ..core.results import Rejection, Verdict
from ..core.target import Toolchain, cann_version, triton_version
from ..core.triton_release import FOLD_GRID, Release, ascend_release, offline_compiler
from ..core.workload import Workload
from ..isolation import START_SECONDS, Child, ChildCrash, ChildFailure, ChildTimeout
from ..operators.protocol import tunable_of
from ..operators.request import KernelRequest
from . import cache
from .ascend_32 import Ascend32
from .ascend_36 import Ascend36
from .cann import Judge, cann_release, judges_for
from .compiled import Compiled, died, digest, ensure_disk_had_room, with_printed_reason
from .jit import Compiler

MAX_PROCESSES = 8
_REMEMBERED = 256
# With the second on, Triton answers a compile that failed before with no cause.
# The third keeps the stand-in device out, where this process is itself a program under `--run`.
_WORKER_ENVIRONMENT = {
    "TRITON_INTERPRET": "0",
    "TRITON_ASCEND_COMPILE_SPEED_OPT": "0",
    "TILETUNE_PROGRAM": "",
}

Build = list[tuple[KernelRequest, Compiled]]
"""A config's launches, each with what it compiled to."""


class Screen:
    """Compiles in parallel child processes, each compile under `time_limit` seconds.

    With `host_compiler`, this host's own Triton and CANN or CUDA give the verdict, for `device`. Offline,
    the installed compiler does, and the release that `cann` names if it names one. If it names none, every
    supported release judges the configs of a user's function but its default, and with `every_cann` all else.
    """

    def __init__(
        self,
        chip: Chip,
        host_compiler: bool = False,
        time_limit: float = 120,
        device: int = 0,
        cann: str | None = None,
        every_cann: bool = False,
    ) -> None:
        self.chip = chip
        self._compiler = compiler_for(chip, device if host_compiler else None)
        self.toolchain = (
            host_toolchain(chip.is_ascend)
            if host_compiler
            else Toolchain(str(triton_version()), compiler=offline_compiler())
        )
        self._cached_as = self.toolchain
        named = None if cann is None else cann_release(cann)
        self.judges = () if host_compiler else judges_for(chip, named)
        self._judges_all = every_cann or named is not None
        if named:
            self.toolchain = self.toolchain.judging_as(named)
        self._time_limit = time_limit
        self.on_host = host_compiler
        env = {**_WORKER_ENVIRONMENT, **triton_cache_env(self._cached_as)}
        processes = min(MAX_PROCESSES, len(os.sched_getaffinity(0)))
        self._children = [Child(self._compiler.start, env) for _ in range(processes)]
        self._recent: dict[cache.CacheKey, Compiled] = {}
        self._ahead: dict[cache.CacheKey, Compiled] = {}
        """Failures that the cache does not keep. Each answers once, and is then tried again."""

    def screen(
        self,
        workload: Workload,
        configs: Sequence[Config],
        deadline: float | None = None,
        save_ir: Path | None = None,
    ) -> list[Verdict]:
        builds = self.build(workload, configs, deadline)
        for config, build in zip(configs, builds, strict=True):
            if save_ir and not isinstance(build, Rejection):
                save_code(
                    build, save_ir / f"{workload} {self.chip.name} {config.key}".replace(" ", ",")[:250]
                )
        return [Verdict(build) if isinstance(build, Rejection) else verdict_of(build) for build in builds]

    def build(
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Build | Rejection]:
        """A `Rejection` here is the operator's own, of a config that cannot serve the workload."""
        return self._build([(workload, config) for config in configs], deadline)

    def compile(self, requests: Sequence[KernelRequest], deadline: float | None = None) -> Build:
        """Recorded launches, which belong to no operator. Each gets a result of its own, in their order."""
        keyed = [(self._key(request, self._judges_all), request) for request in requests]
        compiled = self._compiled(dict(keyed), deadline)
        return [(request, self._if_launchable(request, compiled[key])) for key, request in keyed]

    def compile_ahead(self, configs: Mapping[Workload, Config]) -> None:
        """Fill the cache for several workloads at once, which keeps every worker busy."""
        self._build(list(configs.items()), None)

    @contextlib.contextmanager
    def meanwhile(
        self, jobs: Iterable[tuple[Workload, Config]], deadline: float | None, rounds: int | None = None
    ) -> Iterator[None]:
        """Compile while the body runs, which must itself compile nothing. No compile outlasts this block.

        `rounds` limits the compiles of each process. What is not compiled is left to whoever asks for it.
        """
        planned = (self._requests(workload, config) for workload, config in jobs)
        wanted = dict(pair for item in planned if not isinstance(item, Rejection) for pair in item)
        missing = [key for key in wanted if not (key in self._ahead or self._cached(key))]
        first = {key: wanted[key] for key in missing[: rounds and rounds * len(self._children)]}
        with self._compiling(first, deadline) as results:
            yield
            with contextlib.suppress(TiletuneError):
                self._ahead.update((key, one) for key, one in results if not cache.keeps(one))

    def close(self) -> None:
        for child in self._children:
            child.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _build(
        self, jobs: Sequence[tuple[Workload, Config]], deadline: float | None
    ) -> list[Build | Rejection]:
        planned = [self._requests(workload, config) for workload, config in jobs]
        wanted = dict(pair for item in planned if not isinstance(item, Rejection) for pair in item)
        compiled = self._compiled(wanted, deadline)
        return [
            item
            if isinstance(item, Rejection)
            else [(request, self._if_launchable(request, compiled[key])) for key, request in item]
            for item in planned
        ]

    def _requests(
        self, workload: Workload, config: Config
    ) -> list[tuple[cache.CacheKey, KernelRequest]] | Rejection:
        operator = tunable_of(workload.op)
        try:
            requests = operator.requests(workload, config, self.chip)
        except InputError as error:
            return Rejection("compile_error", str(error))
        # A user's champion may be patched into code that ships to any host. The default is there already.
        is_recorded = any(request.source for request in requests)
        is_judged = self._judges_all or (is_recorded and config != operator.default(workload, self.chip))
        return [(self._key(request, is_judged, workload.op), request) for request in requests]

    def _key(self, request: KernelRequest, is_judged: bool, op: str | None = None) -> cache.CacheKey:
        # A host's Triton keys its own cache on every option, and a launch must find its binary there.
        compiled = request if self.on_host else self._compiler.without_inert_options(request)
        source = kernel_hash(op) if op and not request.source else ""
        judges = self.judges if is_judged else ()
        return cache.CacheKey(self.chip.name, self._cached_as, source, compiled.specialisation(), judges)

    def _if_launchable(self, request: KernelRequest, compiled: Compiled) -> Compiled:
        """A large grid is refused only at the launch."""
        if compiled.blocks(request.axes) <= self.chip.max_grid or not compiled.verdict.fits:
            return compiled
        detail = (
            f"the grid has {request.grid} programs, and a launch takes at most {self.chip.max_grid} "
            + self._compiler.when_grid_is_limited()
        )
        return replace(
            compiled, verdict=replace(compiled.verdict, rejection=Rejection("compile_error", detail))
        )

    def _compiled(
        self, requests: dict[cache.CacheKey, KernelRequest], deadline: float | None
    ) -> dict[cache.CacheKey, Compiled]:
        found = {key: hit for key in requests if (hit := self._ahead.pop(key, None) or self._cached(key))}
        with self._compiling({key: requests[key] for key in requests if key not in found}, deadline) as new:
            found.update(new)
        if len(self._recent) > _REMEMBERED:
            self._recent.clear()
            self._ahead.clear()
        self._recent.update({key: result for key, result in found.items() if result.verdict.fits})
        return found

    def _cached(self, key: cache.CacheKey) -> Compiled | None:
        return self._recent.get(key) or cache.load(key)

    @contextlib.contextmanager
    def _compiling(
        self, requests: dict[cache.CacheKey, KernelRequest], deadline: float | None
    ) -> Iterator[Iterator[tuple[cache.CacheKey, Compiled]]]:
        """Starts them all. What has not begun when the body ends is dropped, and the rest is waited for."""
        if requests and self.on_host:
            # There a start takes many seconds, so a small first batch starts the workers of later ones too.
            for child in self._children:
                child.start()
        idle: SimpleQueue[Child] = SimpleQueue()
        for child in self._children[: len(requests)]:
            idle.put(child)

        def compile_one(key: cache.CacheKey) -> Compiled:
            child = idle.get()
            try:
                result = self._compile_in(child, requests[key], key.judges, deadline)
                if self.on_host and result.verdict.fits:
                    # If it fails, the first launch builds it again and reports why.
                    with contextlib.suppress(ChildCrash, ChildFailure, ChildTimeout):
                        limit = seconds_left(deadline, START_SECONDS)
                        child.call(self._compiler.build_launcher, requests[key], timeout=limit)
            finally:
                idle.put(child)
            cache.save(key, result)
            return result

        pool = ThreadPoolExecutor(len(self._children))
        try:
            yield zip(requests, pool.map(compile_one, requests), strict=True)
        except KeyboardInterrupt:
            pool.shutdown(wait=False, cancel_futures=True)
            for child in self._children:
                child.interrupt()
            pool.shutdown()
            # Or an idle one's death would be blamed on its next kernel.
            self.close()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def _compile_in(
        self, child: Child, request: KernelRequest, judges: tuple[Judge, ...], deadline: float | None
    ) -> Compiled:
        try:
            limit = seconds_left(deadline, self._time_limit)
            return with_printed_reason(
                child.call(self._compiler.compile, request, judges, timeout=limit), child.output
            )
        except ChildTimeout as error:
            ensure_time_left(deadline)
            return Compiled(Verdict(Rejection("compile_timeout", str(error))))
        except ChildCrash as error:
            return died(str(error))
        except ChildFailure as error:
            ensure_disk_had_room(str(error))
            raise HostError(f"the compiler cannot run: {error}") from error


def verdict_of(build: Build) -> Verdict:
    """One verdict over all of a config's launches."""
    verdicts = [compiled.verdict for _, compiled in build]
    if failed := next((verdict for verdict in verdicts if not verdict.fits), None):
        return failed
    runs = [
        (
            compiled.verdict.code_hash,
            request.grid if request.inner_axes == (1, 1) else request.axes,
            [v for k, v in request.arguments.items() if k not in request.constexprs],
        )
        for request, compiled in build
    ]
    if any(verdict.ub_bytes is None for verdict in verdicts):
        return Verdict(code_hash=digest(repr(runs)))
    # The launch with the most buffers does the bulk of the work; a small last step may have no loop at all.
    main = max(verdicts, key=lambda verdict: verdict.ub_bytes or 0)
    fallback = any(verdict.scalar_fallback for verdict in verdicts)
    return Verdict(None, main.ub_bytes, main.multibuffer, fallback, digest(repr(runs)))


def triton_cache_env(toolchain: Toolchain) -> dict[str, str]:
    """One Triton cache per toolchain, since triton-ascend's key lacks CANN's version and `FOLD_GRID`."""
    name = digest(repr(toolchain) + os.environ.get(FOLD_GRID, ""))
    return {"TRITON_CACHE_DIR": str(cache_folder() / "triton" / name)}


def compiler_for(chip: Chip, device: int | None = None) -> Compiler:
    if not chip.is_ascend:
        return Compiler(chip, device)
    return {Release.ASCEND_3_2: Ascend32, Release.ASCEND_3_6: Ascend36}[ascend_release()](chip, device)


def host_toolchain(is_ascend: bool) -> Toolchain:
    """The screen and the measuring processes must agree on this, to share one Triton cache."""
    triton = triton_version()
    if triton is None:
        raise HostError("Triton is not installed: install tiletune's `ascend` or `cuda` extra")
    if is_ascend:
        return Toolchain(triton, cann=cann_version() or "unknown")
    return Toolchain(triton, compiler=f"cuda {torch.version.cuda}")


def save_code(build: Build, folder: Path) -> None:
    for index, (request, compiled) in enumerate(build):
        place = folder / f"{index}-{request.name}"
        place.mkdir(parents=True, exist_ok=True)
        for name, text in (("kernel.linalg.mlir", compiled.linalg), ("module.hivm.opt.mlir", compiled.hivm)):
            if text:
                (place / name).write_text(text)
