"""Which descriptions of a function's calls this host works with. Any client may have posted one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...core.calls import Call, KnownCall, ensure_valid, is_posted
from ...core.errors import InputError, describe_error
from ...core.snapshot import Family, family_of
from ...core.workload import Workload
from ...runtime.demand import bucket
from ..loading import call_meant_by, load_function, variants, with_live_objects
from . import call_cache
from .key import Key
from .scaling import Scaling


class _Reading(NamedTuple):
    workload: Workload
    """The one that the description's arguments make."""
    has_any_rows: bool


def take_up(asked: Workload, known: Sequence[KnownCall]) -> tuple[Workload, Call]:
    """Where users' code may run: bring the host's cache up to date, and find the call that is meant."""
    load_function(asked.op)
    here = call_cache.of_width(asked.op, asked.width)
    own = [KnownCall(workload, call, True) for workload, call in here.items() if not is_posted(call)]
    with_contents = [one for one in own if call_cache.contents_path(one.workload).exists()]
    ranked = [*with_contents, *(one for one in known if one.is_checked), *own, *known]
    chosen, refusals = _chosen(ranked)
    families = set(map(family_of, chosen))
    for workload, call in here.items():
        if workload not in chosen and (is_posted(call) or family_of(workload) in families):
            call_cache.forget(workload)
    for workload, call in chosen.items():
        if here.get(workload) != call:
            call_cache.save(workload, call)
    try:
        return call_meant_by(asked)
    except InputError as error:
        if renamed := _under_new_key(asked, ranked, families):
            return call_meant_by(renamed)
        reasons = [reason for workload, reason in refusals.items() if asked.may_mean(workload)]
        if reasons and not any(asked.may_mean(workload) for workload in chosen):
            raise InputError(f"no call of {asked} can be made: {reasons[0]}") from error
        raise


def _chosen(ranked: Iterable[KnownCall]) -> tuple[dict[Workload, Call], dict[Workload, str]]:
    """For each workload the first that the function's present source takes, and why others are refused."""
    chosen: dict[Workload, Call] = {}
    refusals: dict[Workload, str] = {}
    covered: set[Family] = set()
    for workload, call, is_checked in ranked:
        # A checked call that can be made at any row count speaks for its whole family.
        if workload in chosen or (not is_checked and family_of(workload) in covered):
            continue
        found = _read(workload, call)
        if isinstance(found, str):
            refusals.setdefault(workload, found)
        elif found.workload != workload:
            refusals.setdefault(workload, f"its arguments make a call of {found.workload}")
        else:
            chosen[workload] = call
            if is_checked and found.has_any_rows:
                covered.add(family_of(workload))
    return chosen, refusals


def _under_new_key(asked: Workload, ranked: Iterable[KnownCall], families: set[Family]) -> Workload | None:
    """What an earlier release's workload is called today, when more of a call makes its key."""
    for workload, call, _ in ranked if family_of(asked) not in families else ():
        found = workload == asked and _read(asked, call)
        if isinstance(found, _Reading) and (new := found.workload).shape == asked.shape:
            if family_of(new) not in families or not (found.has_any_rows or _is_here(new)):
                call_cache.save(new, call)
            return new
    return None


def _is_here(workload: Workload) -> bool:
    return workload in call_cache.of_width(workload.op, workload.width)


def _read(workload: Workload, call: Call) -> _Reading | str:
    """Or why the function does not take it."""
    try:
        ensure_valid(call)
        arguments = with_live_objects(workload, call).on_meta()
        for function in variants(workload.op, call):
            function.ensure_takes(arguments)
            key, has_any_rows = Key(function, arguments), Scaling(function, arguments, call).is_certain
            # Demand rounds the row count of a call that can be made at any.
            is_rounded = has_any_rows and bucket(key.workload).rows == workload.rows
            if key.fits(workload.with_rows(key.workload.rows) if is_rounded else workload):
                return _Reading(workload, has_any_rows)
        return _Reading(key.workload, has_any_rows)
    except Exception as error:
        return describe_error(error)
