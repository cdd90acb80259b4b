"""Finding a decorated function, and a call of it, in a child process of the tuner."""

import copy
import importlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from ..core.calls import Call, as_posted, ensure_valid, is_guessed, is_posted
from ..core.catalogue import find_spec, register
from ..core.catalogue.launcher import LauncherSpec, Origin
from ..core.errors import InputError, describe_error
from ..core.host_memory import ensure_room
from ..core.key_differences import difference
from ..core.snapshot import family_of
from ..core.source_names import find_module
from ..core.workload import Workload
from . import lookup
from .calls import call_cache
from .calls.autograd_context import is_context
from .calls.context import GRAD_MODE
from .calls.describing import describe
from .calls.examples import Example
from .calls.indexes import Growth, Recording, has_indexes
from .calls.key import Key
from .calls.scaling import Scaling
from .checking.stored import restoring
from .decorated import SCRIPT_PREFIX, Arguments, Tuned, functions, instances

OWN_INPUTS = "Run the program at the row counts that matter, or give a `tunable` decorator `inputs`"

_BYTES_PER_ELEMENT = 32
"""What `inputs` is assumed to need, for each element of the main tensor, before it is called."""
_MAX_INSTANCES = 64

live_calls: dict[Workload, tuple[Tuned, Arguments]] = {}
"""In a user's program that is stopped at a call: that call's function and own arguments."""


class _FirstCall(BaseException):
    """Ends a script that has no main guard, once it has defined all that its call needs."""


def load_function(name: str) -> Tuned:
    if live := _live(name):
        return live[0]
    if name not in functions:
        spec = find_spec(name)
        assert isinstance(spec, LauncherSpec) and spec.origin
        _import(name, spec.origin)
        # The import replaced it, and each workload that is returned carries it back to the tuner.
        register(spec)
        spec.imported(sys.modules.get(_module_name(name, spec.origin)))
        if name not in functions:
            raise InputError(
                f"importing {spec.origin.file} does not define {name}. To be tuned, a function must be "
                "decorated when its module is imported, and not inside another function or a main guard"
            )
    return functions[name]


def example_for(workload: Workload, seed: int = 0) -> Example:
    return call_of(workload, seed)[1]


def call_of(workload: Workload, seed: int = 0) -> tuple[Tuned, Example]:
    """The function, with arguments from a run on this host, or else from `inputs`, or from a description."""
    problems, first = [], _first_recorded(workload)
    for make in (_from_run, _from_inputs, _from_descriptions):
        for function in variants(workload.op, first):
            for example in make(function, workload, seed):
                try:
                    ensure_valid(example.call)
                    example.ensure_complete()
                    function.ensure_takes(arguments := example.on_meta())
                    if (key := Key(function, arguments)).fits(workload):
                        if function.recorded and is_posted(first or {}):
                            example = replace(example, call=as_posted(example.call))
                        example = replace(example, guess_at=workload if is_guessed(example.call) else None)
                        has_objects = example.objects or any(map(is_context, arguments.values()))
                        return restoring(function) if has_objects else function, example
                    differs = difference(family_of(key.workload), [family_of(workload)], "this workload")
                    problems.append(
                        f"its arguments make a call of {key.workload}{f'; {differs}' * bool(differs)}"
                    )
                except Exception as error:  # A description may come from anyone.
                    problems.append(describe_error(error))
    unknown = "none was recorded. Run `tiletune tune --run COMMAND`, or give the decorator `inputs`"
    raise InputError(f"no call of {workload} can be made: {problems[0] if problems else unknown}")


def variants(op: str, call: Call | None) -> Iterator[Tuned]:
    """Each function of that name as it is, and then with the values that the call recorded."""
    latest = load_function(op)
    others = [] if _live(op) else [one for one in instances.values() if one.is_sibling_of(latest)]
    alike = [*others[-_MAX_INSTANCES:], latest]
    recorded = Example(call).context if call else {}
    mode = {name: value for name, value in recorded.items() if name == GRAD_MODE}
    for values in [mode, *[recorded] * (recorded != mode)]:
        for function in map(copy.copy, alike) if values else alike:
            function.recorded = values
            yield function


def call_meant_by(asked: Workload) -> tuple[Workload, Call]:
    workload = _meant_by(asked)
    return workload, example_for(workload).call


def _meant_by(asked: Workload) -> Workload:
    """The workload that a person means, who may leave out attributes that the call itself decides."""
    function = load_function(asked.op)
    recorded = _of_width(asked)
    if family_of(asked) in map(family_of, recorded):
        return asked
    given = [Key(function, one.on_meta()) for one in _from_inputs(function, asked, 0)]
    if any(key.fits(asked) for key in given):
        return asked
    known = [key.workload for key in given]
    known += [one.with_rows(asked.rows) for one in recorded if asked.rows % one.row_multiple == 0]
    fitting = [one for one in known if asked.may_mean(one)]
    fitting = [one for one in dict.fromkeys(fitting) if one.shape == asked.shape]
    if len(fitting) == 1 or (fitting and function.options.inputs and fitting[0] == known[0]):
        return fitting[0]
    if known or recorded:
        calls = "; ".join(map(str, list(dict.fromkeys(fitting or known or recorded))[:8]))
        raise InputError(
            f"{asked} could mean any or none of its calls: {calls}. Choose by --dtype and --attr"
        )
    return asked


def row_counts(workload: Workload) -> list[int] | None:
    """The only ones at which the family can be called, or None for any."""
    return sorted(one.rows for one in _recorded(workload)) if why_fixed_rows(workload) else None


def why_fixed_rows(workload: Workload) -> str | None:
    """Why its family can be called only at the recorded row counts, and what to do. None if at any.

    A row count at which a guess turns out unsound, as past the end of a table, still fails by itself.
    """
    is_given = load_function(workload.op).options.inputs and any(
        Key(one, example.on_meta()).fits(workload)
        for one in variants(workload.op, _first_recorded(workload))
        for example in _from_inputs(one, workload, 0)
    )
    found = None if is_given else _scalable(workload)
    return found if isinstance(found, str) else None


def spoken_for(workload: Workload) -> Workload | None:
    """A recorded call of another family that has this call too, as when a constant here equals the rows.

    To tune that family over a range is enough, and this one's own range would serve hardly any call.
    """
    recorded, function = _of_width(workload), load_function(workload.op)

    def is_in(one: Workload, other: Workload) -> bool:
        key = Key(function, with_live_objects(one, recorded[one]).on_meta())
        return one.rows % other.row_multiple == 0 and key.fits(other.with_rows(one.rows))

    for other, call in recorded.items() if workload in recorded else ():
        with suppress(InputError):  # It has objects that this process lacks.
            if not is_posted(call) and is_in(workload, other) and not is_in(other, workload):
                return other
    return None


def recording_for(workload: Workload) -> Recording | str:
    """The call from which the others of its family are made, or why there is none."""
    function, recorded, problems = load_function(workload.op), _recorded(workload), []
    # A client's word never decides how a call that was recorded follows the rows.
    trusted = {one: call for one, call in recorded.items() if not is_posted(call)} or recorded
    # One row shows least, and many cost most to try.
    for source in sorted(trusted, key=lambda one: (one.rows == one.row_multiple, one.rows)):
        try:
            example = with_live_objects(source, call := trusted[source])
            scaling = Scaling(function, example.on_meta(), call)
            if scaling.obstacle or (is_posted(call) and not scaling.is_certain):
                problems.append(f"{scaling.obstacle or 'only a client has described it'}. {OWN_INPUTS}")
                continue
            if has_indexes(example):
                example = replace(example, contents=_contents(source) or {})
                example.ensure_complete()
            return Recording(source, example, scaling)
        except Exception as error:  # A description may come from anyone.
            problems.append(describe_error(error))
    return problems[0] if problems else f"no call of it was recorded. {OWN_INPUTS}"


def with_live_objects(workload: Workload, call: Call) -> Example:
    """Its key tells whether they fit."""
    live = _live(workload.op, workload)
    return Example(call, objects=describe(*live).objects if live else ())


def _scalable(workload: Workload) -> Recording | str:
    if isinstance(found := recording_for(workload), str) or found.scaling.is_certain:
        return found
    from .checking.guesses import why_unsound  # It makes calls with this module's help.

    try:
        return why_unsound(found) or found
    except InputError as error:
        return str(error)


def _live(op: str, like: Workload | None = None) -> tuple[Tuned, Arguments] | None:
    """The latest of the operator, and of that family if there is one."""
    own = [one for one in reversed(live_calls) if one.op == op]
    alike = [one for one in own if like and family_of(one) == family_of(like)]
    return live_calls[(alike or own)[0]] if own else None


def _of_width(workload: Workload) -> dict[Workload, Call]:
    recorded = dict(call_cache.of_width(workload.op, workload.width))
    for one in live_calls.keys() - recorded.keys():
        if (one.op, one.width) == (workload.op, workload.width):
            recorded[one] = describe(*live_calls[one]).call
    return recorded


def _recorded(workload: Workload) -> dict[Workload, Call]:
    """A guess that the store has kept counts only on a host that lacks the call that it was made from."""
    family = {one: call for one, call in _of_width(workload).items() if family_of(one) == family_of(workload)}
    has_own = not all(is_guessed(call) or is_posted(call) for call in family.values())
    return {one: call for one, call in family.items() if not (has_own and is_guessed(call))}


def _contents(workload: Workload) -> Mapping[int, torch.Tensor] | None:
    """The files come first, since the program's copy in the interpreter must have a device's indexes."""
    if (path := call_cache.contents_path(workload)).exists():
        return dict(torch.load(path, weights_only=True, mmap=True))
    return Example.of(*live_calls[workload], most_float_bytes=0).contents if workload in live_calls else None


def _first_recorded(workload: Workload) -> Call | None:
    """A family's calls all have one closure and one set of globals."""
    return next(iter(_recorded(workload).values()), None)


def _from_run(function: Tuned, workload: Workload, seed: int) -> Iterator[Example]:
    if (call := _recorded(workload).get(workload)) and (contents := _contents(workload)) is not None:
        yield replace(with_live_objects(workload, call), contents=contents)


def _from_inputs(function: Tuned, workload: Workload, seed: int) -> Iterator[Example]:
    if function.options.inputs is None:
        return
    ensure_room(workload, _BYTES_PER_ELEMENT * workload.rows * workload.width)
    torch.manual_seed(seed)
    try:
        made = function.options.inputs(workload)
        arguments: Arguments = (
            function.bind((), made)
            if isinstance(made, Mapping)
            else function.bind(tuple(made) if isinstance(made, tuple | list) else (made,), {})
        )
    except Exception as error:
        raise InputError(f"the `inputs` of {function.name} failed: {describe_error(error)}") from error
    yield replace(Example.of(function, arguments), is_given=True)


def _from_descriptions(function: Tuned, workload: Workload, seed: int) -> Iterator[Example]:
    recorded = _recorded(workload)
    if workload in recorded:
        yield with_live_objects(workload, recorded[workload])
        # Its indexes may be gone, or demand may have rounded its rows. But no guess is made from itself.
        found = recording_for(workload)
        if isinstance(found, str) or (found.workload == workload and not found.scaling.is_certain):
            return
    if not recorded:
        return
    if isinstance(found := _scalable(workload), str):
        counts = ", ".join(str(rows) for rows in sorted(one.rows for one in recorded)[:12])
        if workload not in recorded:
            raise InputError(
                f"no call of {workload} can be made: it was recorded with {counts} rows, and {found}"
            )
        return
    from .checking.guesses import growth_of

    yield found.at(workload.rows, Growth() if found.scaling.is_certain else growth_of(found))


def _module_name(name: str, origin: Origin) -> str:
    return SCRIPT_PREFIX + name if origin.module == "__main__" else origin.module


def _import(name: str, origin: Origin) -> None:
    def stop(function: Tuned, *_: object) -> None:
        if function.name == name:
            raise _FirstCall

    sys.path[:] = dict.fromkeys([*origin.search_path, *sys.path])
    sys.argv = [origin.file, *origin.program_arguments]
    module_name = _module_name(name, origin)
    found = find_module(module_name)
    lookup.observers.append(stop)
    try:
        if found and found.path.resolve() == Path(origin.file):
            importlib.import_module(module_name)
        else:
            spec = importlib.util.spec_from_file_location(module_name, origin.file)
            assert spec is not None and spec.loader is not None
            sys.modules[module_name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[module_name])
    except _FirstCall:
        pass
    except (Exception, SystemExit) as error:
        if name not in functions:
            raise InputError(f"{origin.file} cannot be imported: {describe_error(error)}") from error
    finally:
        lookup.observers.remove(stop)
