"""A launcher that nobody decorated, seen as a `tunable` whose knobs were found."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from types import FunctionType
from typing import Any

from ..core.catalogue import find_spec, register, registered_spec
from ..core.catalogue.launcher import LauncherSpec
from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import InputError
from ..core.values import Value
from .decorated import OWN_RULE, Arguments, Options, Settings, Tuned, config_value
from .knobs.knob import MAX_CANDIDATES, Knob, combinations
from .tunable import MAX_CANDIDATES as MAX_GIVEN
from .tunable import Launcher


@dataclass(frozen=True)
class FoundSpec(LauncherSpec):
    """It travels with each workload, and so tells a child the knobs of the call that is being tuned."""

    rows: str | None = None
    knobs: tuple[Knob, ...] = ()
    autotuned: tuple[tuple[Config, ...], ...] = ()
    """The configs of each kernel that has `triton.autotune`."""
    baseline: Config = field(default_factory=Config)
    chip: Chip | None = None

    def imported(self, module: object) -> None:
        with suppress(AttributeError):
            function = reduce(getattr, self.code.qualified_name.split("."), module)
            inner = (one for one in _layers(function) if one.__code__.co_qualname == self.code.qualified_name)
            for one in inner:
                FoundLauncher(one, self.name, self.rows).register()


class FoundLauncher(Launcher):
    def __init__(self, function: FunctionType, name: str, rows: str | None) -> None:
        Tuned.__init__(self, function, Options(rows, name), None)
        self.spec = FoundSpec(**vars(self.spec), rows=rows)

    def register(self) -> None:
        """The tuner's spec, which has the knobs, stays."""
        known = registered_spec(self.name)
        super().register()
        if known:
            register(known)

    def knobs(self, arguments: Arguments) -> dict[str, dict[Value, Any]]:
        """None that a caller sets. So a call's key is the same before and after they are found."""
        return {}

    def settings_may_escape(self, arguments: Arguments) -> bool:
        return False

    def default(self, arguments: Arguments) -> Config:
        spec = self._present()
        names = [*(one.name for one in spec.knobs), *(name for some in spec.autotuned for name in some[0])]
        own = {one: config_value(self.parameters[one].default) for one in names if self.is_keyword(one)}
        return Config({**dict.fromkeys(names, OWN_RULE), **own, **spec.baseline})

    def candidates(self, arguments: Arguments) -> list[Config]:
        spec, (rows, width, _) = self._present(), self.shape(arguments)
        assert spec.chip is not None
        axes = [[{one.name: value} for value in one.values_for(rows, width, spec.chip)] for one in spec.knobs]
        for configs in spec.autotuned:
            unset: dict[str, Value] = dict.fromkeys(configs[0], OWN_RULE)
            axes.append([unset | dict(config) for config in configs])
        is_given = any(one.role == "given" for one in spec.knobs)
        return combinations(self.default(arguments), axes, MAX_GIVEN if is_given else MAX_CANDIDATES)

    def settings(self, arguments: Arguments, config: Config) -> Settings:
        """Any value may be tried, so that a config can serve a range of row counts."""
        chosen = {name: value for name, value in config.items() if value != OWN_RULE}
        if fixed := [name for name in chosen if name in arguments and self.is_keyword(name)]:
            raise InputError(f"the caller sets {fixed[0]}")
        return chosen

    def _present(self) -> FoundSpec:
        spec = find_spec(self.name)
        assert isinstance(spec, FoundSpec)
        return spec


def _layers(function: Any) -> Iterator[FunctionType]:
    """Through decorators, methods and custom operators."""
    while function is not None:
        if isinstance(function, FunctionType):
            yield function
        inner = (getattr(function, name, None) for name in ("__func__", "__wrapped__", "_init_fn"))
        function = next(filter(None, inner), None)
