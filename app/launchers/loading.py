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

from ..core.calls import Call, as_posted, ensure_valid, is_posted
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
from .calls.context import GRAD_MODE
from .calls.examples import Example
from .calls.key import Key
from .calls.scaling import Scaling
from .decorated import SCRIPT_PREFIX, Arguments, Tuned, functions, instances

_BYTES_PER_ELEMENT = 32
"""What `inputs` is assumed to need, for each element of the main tensor, before it is called."""
_MAX_INSTANCES = 64

live_calls: dict[Workload, tuple[Tuned, Arguments]] = {}
"""In a user's program that is stopped at a call: that call's function and own arguments."""


class _FirstCall(BaseException):
    """Ends a script that has no main guard, once it has defined all that its call needs."""


def load_function(name: str) -> Tuned:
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
                            return function, replace(example, call=as_posted(example.call))
                        return function, example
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
    others = [one for one in instances.values() if one.is_sibling_of(latest)]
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
    recorded = call_cache.of_width(asked.op, asked.width)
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
    function = load_function(workload.op)
    family = _recorded(workload)
    is_given = function.options.inputs and any(
        Key(one, example.on_meta()).fits(workload)
        for one in variants(workload.op, _first_recorded(workload))
        for example in _from_inputs(one, workload, 0)
    )
    return None if is_given or _scaling(function, family) else sorted(one.rows for one in family)


def _scaling(function: Tuned, recorded: Mapping[Workload, Call]) -> Scaling | None:
    # A client's word never decides how a call that was recorded follows the rows.
    for call in [one for one in recorded.values() if not is_posted(one)] or recorded.values():
        with suppress(Exception):  # A description may come from anyone.
            if (scaling := Scaling(function, Example(call).on_meta(), call)).is_possible:
                return scaling
    return None


def _recorded(workload: Workload) -> dict[Workload, Call]:
    recorded = call_cache.of_width(workload.op, workload.width)
    return {one: call for one, call in recorded.items() if family_of(one) == family_of(workload)}


def _first_recorded(workload: Workload) -> Call | None:
    """A family's calls all have one closure and one set of globals."""
    return next(iter(_recorded(workload).values()), None)


def _from_run(function: Tuned, workload: Workload, seed: int) -> Iterator[Example]:
    if (path := call_cache.contents_path(workload)).exists() and (call := _recorded(workload).get(workload)):
        yield Example(call, torch.load(path, weights_only=True))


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
        yield Example(recorded[workload])
    if scaling := _scaling(function, recorded):
        yield Example(scaling.to(workload.rows))
    elif recorded and workload not in recorded:
        counts = ", ".join(str(rows) for rows in sorted(one.rows for one in recorded)[:12])
        raise InputError(
            f"no call of {workload} can be made: it was recorded with {counts} rows, and nothing tells how "
            "its arguments follow the row count. Give the decorator `inputs`"
        )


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


def why_fixed_rows(workload: Workload) -> str | None:
    """Why its family can be called only at the recorded row counts, and what to do. None if at any."""
    if row_counts(workload) is None:
        return None
    return "nothing tells how its arguments follow the row count. Give the decorator `inputs`"
