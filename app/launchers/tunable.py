"""`tiletune.tunable`."""

import functools
import inspect
import math
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext, suppress
from itertools import islice, product
from typing import Any, ParamSpec, TypeVar

from ..core.config import Config
from ..core.errors import InputError, quoted, unknown
from ..core.values import Value
from ..core.workload import Workload
from .batching import unbatched
from .decorated import OWN_RULE, Arguments, Options, Settings, Tuned, config_value
from .knobs.rewriting import knob_names, with_knobs
from .lookup import Lookup

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Choices = Mapping[str, Iterable[Any]]

MAX_CANDIDATES = 20_000


def tunable(
    choices: Choices | Callable[..., Choices],
    rows: str | None = None,
    *,
    name: str | None = None,
    key: str | Iterable[str] | None = None,
    inputs: Callable[[Workload], Any] | None = None,
    reference: Callable[..., Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Let tiletune choose a launcher's knobs. A call only looks them up, and never tunes.

    `choices` maps each knob to its values, or is a function of the call's arguments that returns such a
    mapping. A knob is a keyword parameter, a variable of the launcher, or a setting of its launches.
    `rows` names the tensor whose last axis is N and whose other axes make M.
    `key` names the only other arguments and globals that tell calls apart, `inputs` makes the arguments
    for a workload, and `reference` gives the right results, to within `rtol` and `atol`.
    """
    options = Options(rows, name, key, inputs, reference, rtol, atol)

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        if not inspect.isfunction(inspect.unwrap(function)) or hasattr(function, "arg_names"):
            raise InputError("`tunable` goes on a Python function. On a Triton kernel, use `autotune`")
        launcher = Launcher(function, choices, options, sys._getframe(1))
        launcher.register()
        call = Lookup(launcher, function).call

        @functools.wraps(function)
        def tuned(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            return call(args, kwargs)  # type: ignore[no-any-return]

        # `torch.library.custom_op` would look postponed annotations up in this module.
        with suppress(Exception):  # Some name what is defined later, or only for a type checker.
            vars(tuned)["__signature__"] = inspect.signature(function, eval_str=True)
        return tuned

    return decorate


class Launcher(Tuned):
    def __init__(self, function: Callable[..., Any], choices: Any, options: Options, decorating: Any) -> None:
        super().__init__(function, options, decorating)
        self._choices = choices if callable(choices) else self._checked(choices)
        self.choices_follow_the_call = callable(choices)
        for name in self.key or ():
            if name not in inspect.unwrap(function).__globals__:
                self.require_parameter("key", name)

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Arguments:
        return dict(self.signature.bind(*args, **kwargs).arguments)

    def knobs(self, arguments: Arguments) -> dict[str, dict[Value, Any]]:
        if callable(self._choices):
            return self._checked(self.call_with(self._choices, arguments))
        return self._choices

    def default(self, arguments: Arguments) -> Config:
        return Config({name: config_value(self._own_value(name)) for name in self._free(arguments)})

    def candidates(self, arguments: Arguments) -> list[Config]:
        free = self._free(arguments)
        if (count := math.prod(map(len, free.values()))) > MAX_CANDIDATES:
            raise InputError(
                f"{self.name}: its choices make {count:,} configs; the limit is {MAX_CANDIDATES:,}"
            )
        return [Config(dict(zip(free, values, strict=True))) for values in product(*free.values())]

    def settings(self, arguments: Arguments, config: Config) -> Settings:
        free = self._free(arguments)
        settings = {}
        for name, value in config.items():
            if name not in free:
                raise InputError(f"{name} is not among the knobs, which are {', '.join(free)}")
            if value not in free[name]:
                raise InputError(f"{name}={value} is not among its choices, {_summary(free[name])}")
            if self.is_keyword(name) or value != OWN_RULE:
                settings[name] = free[name][value]
        return settings

    def is_keyword(self, name: str) -> bool:
        parameter = self.parameters.get(name)
        return parameter is not None and parameter.default is not parameter.empty

    def settings_may_escape(self, arguments: Arguments) -> bool:
        return all(map(self.is_keyword, self.knobs(arguments)))

    def as_keywords(self, settings: Settings) -> Settings:
        return settings if all(map(self.is_keyword, settings)) else {}

    def with_settings(self, settings: Settings) -> Callable[..., Any]:
        keywords, others = self._split(settings)
        function = with_knobs(self._function, others) if others else self._function
        return unbatched(functools.partial(function, **keywords))

    def invoke(self, arguments: Arguments, config: Config) -> object:
        keywords, others = self._split(self.settings(arguments, config))
        run = self.with_settings(others)
        bound = inspect.BoundArguments(self.signature, {**arguments, **keywords})
        holding = self.context(arguments).holding(self.recorded) if self.recorded else nullcontext()
        with sys.modules["torch"].no_grad(), holding:
            return run(*bound.args, **bound.kwargs)

    def ensure_takes(self, arguments: Arguments) -> None:
        bound = inspect.BoundArguments(self.signature, dict(arguments))
        bound.apply_defaults()
        if odd := sorted({*arguments, *bound.arguments} ^ self.parameters.keys()):
            raise InputError(
                f"its parameters have changed since the call was recorded ({', '.join(odd)}). "
                "Run `tiletune tune --run` again"
            )

    def _free(self, arguments: Arguments) -> dict[str, dict[Value, Any]]:
        knobs = self.knobs(arguments).items()
        return {name: values for name, values in knobs if not (name in arguments and self.is_keyword(name))}

    def _split(self, settings: Settings) -> tuple[Settings, Settings]:
        """Those that the function takes as keywords, and the others."""
        keywords = {name: value for name, value in settings.items() if self.is_keyword(name)}
        return keywords, {name: value for name, value in settings.items() if name not in keywords}

    def _own_value(self, name: str) -> Any:
        return self.parameters[name].default if self.is_keyword(name) else None

    def _require_knob(self, name: str) -> None:
        if self.is_keyword(name):
            if self.parameters[name].kind is inspect.Parameter.POSITIONAL_ONLY:
                raise InputError(f"{self.name}: {name} must be a keyword parameter, and not only positional")
        elif name not in (others := knob_names(self._function)):
            if name in self.parameters:
                raise InputError(
                    f"{self.name}: {name} must be a keyword parameter with a default, or one that the "
                    "launcher's source reads"
                )
            problem = unknown("parameter", name, [*self.parameters, *others])
            raise InputError(f"{self.name}: choices: {problem}")

    def _checked(self, choices: Any) -> dict[str, dict[Value, Any]]:
        if not isinstance(choices, Mapping) or not choices:
            raise InputError(
                f"{self.name}: the choices must map parameters to their values, such as "
                f'{{"BT": range(1, 65)}}, not {quoted(choices)}'
            )
        checked = {}
        for name, values in choices.items():
            self._require_knob(name)
            is_list = isinstance(values, Iterable) and not isinstance(values, str)
            listed = list(islice(values, MAX_CANDIDATES + 1)) if is_list else []
            if not 0 < len(listed) <= MAX_CANDIDATES:
                raise InputError(
                    f"{self.name}: {name} needs 1 to {MAX_CANDIDATES:,} choices, not {quoted(values)}"
                )
            # The default first: of configs that launch alike, the first is the one that is tried.
            checked[name] = {config_value(choice): choice for choice in (self._own_value(name), *listed)}
        return checked


def _summary(values: Collection[Value]) -> str:
    words = [str(value) for value in values]
    return ", ".join(words if len(words) <= 8 else [*words[:6], "...", words[-1]])
