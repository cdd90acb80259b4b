"""The releases of CANN by whose compilers a launch is judged offline.

`open_screen(chip, cann)` judges by the release that is named, and by every supported one if none is. Its
results have a `ub_overflow` rejection if the launch overflows under any of those.
"""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.chips import Chip
from ..core.errors import HostError, InputError, quoted
from ..core.results import Rejection, Verdict
from ..core.target import package_version, release
from ..core.triton_release import Release, folds_grids, installed
from ..core.values import Value
from ..operators.request import KernelRequest
from . import replanning
from .bishengir import offline_executable, plan_memory, printed_by
from .compiled import Compiled, digest, overflow_detail

_PACKAGES = {"8.5": "1.0.0", "9.0": "1.1.0", "9.1": "1.2.0"}
"""The release of ascendnpu-ir that holds each one's compiler."""
SUPPORTED_CANN = tuple(_PACKAGES)
COMPILERS = "TILETUNE_COMPILERS"


@dataclass(frozen=True)
class Judge:
    """How one release's verdict is had. By default it is that of the installed compiler."""

    release: str
    compiler: Path | None = None
    """The release's own, where the user keeps it beside the installed one."""
    inferred: bool = False

    def __str__(self) -> str:
        return f"CANN {self.release}" + " (inferred)" * self.inferred


def cann_release(version: str) -> str:
    """The supported release of a version such as 8.5.1."""
    found = re.fullmatch(r"(\d+\.\d+)(\.[\w.-]+)?", version.strip())
    if not found or found[1] not in SUPPORTED_CANN:
        raise InputError(
            f"--cann {quoted(version)} is no supported release of CANN: give {', '.join(SUPPORTED_CANN)} "
            "or a full version such as 8.5.1"
        )
    return found[1]


def judges_for(chip: Chip, named: str | None = None) -> tuple[Judge, ...]:
    """For the named release, or else for each that knows the chip and is no later than a compiler at hand."""
    own, kept = _installed_release(), _kept_compilers()
    known = SUPPORTED_CANN[chip.family == "950" :]
    judges = {
        one: Judge(one) if one == own else Judge(one, kept.get(one), inferred=one not in kept)
        for one in known
        if release(one) <= release(own) or one in kept
    }
    if named is None:
        return tuple(judges.values())
    if named not in known:
        raise InputError(f"CANN {named} does not know {chip.name}, which needs CANN {known[0]} or later")
    if named not in judges:
        raise HostError(
            f"the installed compiler is that of CANN {own}, and cannot judge as a later one does: "
            f"pip install ascendnpu-ir=={_PACKAGES[named]}"
        )
    return (judges[named],)


def overflows_by_cann(compiled: Compiled) -> dict[str, int]:
    """The UB bytes needed under each judged release where the launch overflows. Empty on a device's host."""
    return dict(compiled.overflows)


def judged(own: Compiled, request: KernelRequest, chip: Chip, judges: Sequence[Judge]) -> Compiled:
    """What the installed compiler made of a launch, with the verdict of all the judges."""
    if not judges or not own.linalg:
        return own
    folds = folds_grids(request.environment)

    @functools.cache
    def first_attempt(multibuffer: Value) -> str | None:
        options = {**request.options, "multibuffer": multibuffer}
        linalg = own.linalg
        if installed() is Release.ASCEND_3_6:
            # Its compiler alone masks the NaNs of such a maximum or minimum, in a tile of its own.
            linalg = linalg.replace("arith.maxnumf", "arith.maximumf").replace(
                "arith.minnumf", "arith.minimumf"
            )
        output = printed_by(offline_executable(), linalg, chip, options, folds, replanning.DUMP_FLAGS)
        return replanning.first_attempt(output)

    replanned = functools.cache(functools.partial(replanning.overflow_of, offline_executable()))

    def result_of(judge: Judge) -> Compiled:
        multibuffer = _multibuffer_under(judge.release, request.options)
        if judge.compiler:
            options = {**request.options, "multibuffer": multibuffer}
            result = plan_memory(judge.compiler, own.linalg, chip, options, folds)
            return replace(result, folded_onto=own.folded_onto)
        if not judge.inferred or not _may_differ(own, request, chip, judge.release):
            return own
        code = first_attempt(multibuffer)
        if code is None:
            return own
        if needed := replanned(replanning.as_under_8_5(code, own.linalg) if judge.release == "8.5" else code):
            return _overflowing(own, needed, overflow_detail(needed, chip.ub_bytes))
        return Compiled(Verdict(code_hash=digest(code)), own.linalg, folded_onto=own.folded_onto)

    return _combined(own, {judge: result_of(judge) for judge in judges}, chip)


def _combined(own: Compiled, results: Mapping[Judge, Compiled], chip: Chip) -> Compiled:
    failures = {judge: one for judge, one in reversed([*results.items()]) if not one.verdict.fits}
    if not failures:
        return own if own.verdict.fits else [*results.values()][-1]
    needs = {judge: one.verdict.ub_bytes for judge, one in failures.items() if one.verdict.ub_bytes}
    overflows = {judge.release: needs[judge] for judge in results if judge in needs}
    latest, result = next(iter(failures.items()))
    if latest in needs:
        detail = _overflow_under(needs, chip)
        return replace(_overflowing(own, needs[latest], detail), overflows=overflows)
    rejection = result.verdict.rejection
    assert rejection is not None
    if len(failures) < len(results):
        names = " and ".join(str(judge) for judge in results if judge in failures and judge not in needs)
        rejection = replace(rejection, detail=f"under {names}: {rejection.detail}")
    return replace(result, verdict=Verdict(rejection), overflows=overflows)


def _overflow_under(needs: Mapping[Judge, int], chip: Chip) -> str:
    """Releases that need the same are named together, and the latest comes first."""
    names = {
        need: " and ".join(str(judge) for judge in reversed([*needs]) if needs[judge] == need)
        for need in needs.values()
    }
    first, *others = names
    return f"{overflow_detail(first, chip.ub_bytes)}, under {names[first]}" + "".join(
        f"; {need} bytes under {names[need]}" for need in others
    )


def _overflowing(own: Compiled, needed: int, detail: str) -> Compiled:
    verdict = Verdict(Rejection("ub_overflow", detail), ub_bytes=needed)
    return Compiled(verdict, own.linalg, folded_onto=own.folded_onto)


def _multibuffer_under(cann: str, options: Mapping[str, Value]) -> Value:
    """From CANN 9.0 a host has triton-ascend 3.2.1 or later, where one stage means single buffers."""
    return False if cann != "8.5" and options.get("num_stages") == 1 else options.get("multibuffer", True)


def _may_differ(own: Compiled, request: KernelRequest, chip: Chip, cann: str) -> bool:
    """Whether an earlier compiler is worth a second compile. For a 950, none tries again."""
    if chip.family == "950" or not own.verdict.ub_bytes:
        return False
    if own.retried:
        return True
    is_large = own.verdict.ub_bytes > chip.ub_bytes / 3
    has_more_buffers = replanning.may_grow_under_8_5(own.linalg) or request.options.get("num_stages") == 1
    return cann == "8.5" and is_large and has_more_buffers


def _installed_release() -> str:
    """The compiler of triton-ascend 3.6 runs on CANN 9.1."""
    version = None if installed() is Release.ASCEND_3_6 else package_version("ascendnpu-ir")
    matches = (
        one for one, package in _PACKAGES.items() if release(package)[:2] == release(version or "")[:2]
    )
    return next(matches, SUPPORTED_CANN[-1])


def _kept_compilers() -> dict[str, Path]:
    """They cannot read what triton-ascend 3.6 makes."""
    folder = os.environ.get(COMPILERS)
    if not folder or installed() is Release.ASCEND_3_6:
        return {}
    inside = "ascendnpuir/bin/bishengir-compile"
    paths = {one: Path(folder, package, inside).absolute() for one, package in _PACKAGES.items()}
    if kept := {one: path for one, path in paths.items() if path.exists()}:
        return kept
    raise HostError(
        f"{COMPILERS} names {quoted(folder)}, which holds no compiler. Add one with "
        f"`pip install --no-deps --target ${COMPILERS}/1.0.0 ascendnpu-ir==1.0.0`, or unset it"
    )
