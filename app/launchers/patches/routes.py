"""Where in a launcher's source a config takes effect. It runs where users' code may."""

import ast
import inspect
import sys
from collections.abc import Mapping, Sequence
from types import CodeType, FrameType
from typing import Any

from ...core.config import Config
from ...core.errors import quoted
from ...core.row_ranges import RowRange
from ...core.workload import Workload
from ..decorated import OWN_RULE
from ..knobs import sites
from ..knobs.launching import layers, settings_for, unwrapped
from ..loading import call_of
from ..recording import RecordedLaunch, recording
from ..running import accepted_storages, copied_to
from .plan import WITHOUT_HEURISTICS, Choice, Route, Unwritable, number
from .spelling import literal


def choice_of(
    workload: Workload, config: Config, rows: RowRange, counts: Sequence[int], device: str
) -> Choice:
    """Only the launches that it reaches at those row counts are changed. Raises `Unwritable`."""
    function = call_of(workload)[0]
    code = inspect.unwrap(function.function).__code__
    definition = sites.definition_of(code)
    assert definition is not None
    variables, others = dict[str, int](), dict[str, int]()
    for name, value in config.items():
        own = function.parameters[name].default if name in function.parameters else None
        if value == OWN_RULE or (type(value) is type(own) and value == own):
            continue
        (variables if sites.variable(definition, name) else others)[name] = number(name, value)
    watcher = _Watcher(code, sites.launches_in(definition), others)
    for count in counts if others else ():
        _run(workload.with_rows(count), config, device, watcher)
    return Choice(rows, variables, {at: one for at, one in sorted(watcher.routes.items()) if one.settings})


def _run(workload: Workload, config: Config, device: str, watcher: "_Watcher") -> None:
    function, example = call_of(workload)
    with recording(watcher.note, run=False):
        try:
            function.invoke(example.on_meta(), config)
        except Unwritable:
            raise
        except Exception:  # It needs values, or a device.
            with recording(lambda _: None, run=False):
                storages = accepted_storages(function, example, device)
            function.invoke(copied_to(device, example, storages), config)


class _Watcher:
    def __init__(self, code: CodeType, launches: list[sites.Launch], settings: Mapping[str, int]) -> None:
        self._place = code.co_filename, code.co_name, code.co_firstlineno
        self._launches, self._settings = launches, settings
        self.routes: dict[int, Route] = {}

    def note(self, launch: RecordedLaunch) -> None:
        frame: FrameType | None = sys._getframe()
        while (
            frame
            and (frame.f_code.co_filename, frame.f_code.co_name, frame.f_code.co_firstlineno) != self._place
        ):
            frame = frame.f_back
        if frame is None or launch.location != f"{self._place[0]}:{frame.f_lineno}":
            return
        scope = {**frame.f_globals, **frame.f_locals}
        position = list(frame.f_code.co_positions())[frame.f_lasti // 2]
        for at, site in enumerate(self._launches):
            if (site.call.end_lineno, site.call.end_col_offset) == position[1::2]:
                route = self._route(site, _value(site.kernel, scope), scope)
                if self.routes.setdefault(at, route) != route:
                    raise Unwritable(f"line {site.call.lineno} launches kernels of several kinds")

    def _route(self, site: sites.Launch, kernel: Any, scope: dict[str, Any]) -> Route:
        given = settings_for(kernel, site.label, self._settings)
        configs = (config for one in layers(kernel) for config in getattr(one, "configs", ()))
        known = {*kernel.arg_names, *sites.OPTIONS, sites.PROGRAMS}
        if odd := given.keys() - known.union(*(one.all_kwargs() for one in configs)):
            raise Unwritable(f"{site.label} has no setting {quoted(min(odd))}")
        target = _spelt(kernel, unwrapped(kernel, given.keys() - {sites.PROGRAMS}), "{0}")
        is_function = sites.PROGRAMS in given and callable(_value(site.grid, scope))
        return Route(given, tuple(kernel.arg_names), target, is_function)


def _value(node: ast.expr, scope: dict[str, Any]) -> Any:
    return eval(compile(ast.Expression(node), "<launcher>", "eval"), scope)


def _spelt(kernel: Any, target: Any, text: str) -> str:
    """The plainest expression that launches as `target` does."""
    if target is kernel:
        return text
    if not hasattr(kernel, "values"):
        return _spelt(kernel.fn, target, f"{text}.fn")
    inner = _spelt(kernel.fn, target.fn, f"{text}.fn")
    if not target.values:
        return inner
    arguments = [literal(name) for name in kernel.values if name not in target.values]
    arguments += [f"inner={inner}"] * (inner != f"{text}.fn")
    return f"{WITHOUT_HEURISTICS}({text}, {', '.join(arguments)})" if arguments else text
