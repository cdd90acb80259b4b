"""What `tunable` and `autotune` have in common: a user's function, seen as an operator."""

import hashlib
import inspect
import itertools
import math
import operator
import re
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from types import FrameType, FunctionType
from typing import Any

from ..core.catalogue import BUILTIN_SPECS, register
from ..core.catalogue.launcher import LauncherSpec, Origin
from ..core.catalogue.spec import Code
from ..core.config import Config
from ..core.errors import InputError, quoted, unknown
from ..core.values import PLAIN_WORD, Value, dtype_name
from ..core.workload import Workload
from .calls.context import Context, Read
from .calls.kinds import is_dtype, is_tensor
from .calls.roles import rows_tensor

Arguments = dict[str, Any]
"""What a caller passed, by parameter."""
Settings = Mapping[str, Any]
"""A config as the function takes it."""
Admission = Callable[[tuple[Any, ...], dict[str, Any]], bool]
"""Takes a call at a new row count, and says whether it may run as one at another did."""

OWN_RULE = "default"
"""Stands for None in a config: the launcher works the value out."""

SCRIPT_PREFIX = "tiletune_script_"
"""Begins the module name under which the tuner imports a script, whose main guard must not run."""

functions: dict[str, "Tuned"] = {}
"""The latest that this process has defined, by operator name."""
instances: "weakref.WeakValueDictionary[str, Tuned]" = weakref.WeakValueDictionary()
"""By token. A factory makes several functions with one name."""
_numbers = itertools.count()


@dataclass(frozen=True)
class Options:
    rows: str | None = None
    name: str | None = None
    key: str | Iterable[str] | None = None
    inputs: Callable[[Workload], Any] | None = None
    reference: Callable[..., Any] | None = None
    rtol: float | None = None
    atol: float | None = None


class Tuned(ABC):
    any_config_is_right = False
    """Whether its author vouches for each config at every call, so that only `key` tells calls apart."""
    choices_follow_the_call = False
    """Whether a function of the user's decides which configs a call has."""
    recorded: Mapping[str, Any] = {}
    """In the tuner, the values that its closure and globals had in the call that is being made again."""

    def __init__(self, function: Callable[..., Any], options: Options, decorating: FrameType | None) -> None:
        self.options, self._function = options, function
        self.signature = inspect.signature(function)
        self.parameters = self.signature.parameters
        self.spec = _spec_of(function, options.name, decorating)
        self.name = self.spec.name
        self.token = f"{self.name} {next(_numbers)}"
        key = [options.key] if isinstance(options.key, str) else options.key
        self.key = None if key is None else list(key)
        if options.rows is not None:
            self.require_parameter("rows", options.rows)
        for name in ("rtol", "atol"):
            if not 0 <= (getattr(options, name) or 0) < math.inf:
                raise InputError(f"{self.name}: {name} must be a finite number that is not negative")

    @property
    def function(self) -> Any:
        return self._function

    def register(self) -> None:
        register(self.spec)
        functions[self.name] = instances[self.token] = self

    def is_sibling_of(self, other: "Tuned") -> bool:
        """Whether it is another function from the same factory, and not an older version of the other."""
        codes = (getattr(inspect.unwrap(one._function), "__code__", None) for one in (self, other))
        return self is not other and self.name == other.name and operator.is_(*codes)

    def require_parameter(self, label: str, name: str) -> None:
        if name not in self.parameters:
            raise InputError(f"{self.name}: {label}: {unknown('parameter', name, self.parameters)}")

    @abstractmethod
    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Arguments: ...

    @abstractmethod
    def knobs(self, arguments: Arguments) -> Collection[str]:
        """The parameters that a config sets, with those that the caller has fixed."""

    @abstractmethod
    def default(self, arguments: Arguments) -> Config: ...

    @abstractmethod
    def candidates(self, arguments: Arguments) -> list[Config]: ...

    @abstractmethod
    def settings(self, arguments: Arguments, config: Config) -> Settings:
        """Raises `InputError` for a config that is not among this call's choices."""

    @abstractmethod
    def with_settings(self, settings: Settings) -> Callable[..., Any]:
        """The cheapest way to make a call again and again."""

    @abstractmethod
    def invoke(self, arguments: Arguments, config: Config) -> object:
        """Run exactly this config, without a lookup."""

    def rehearse(self, arguments: Arguments, config: Config | None) -> None:
        """Make a call as a model would, for a recording that launches nothing. None is the default."""
        bound = inspect.BoundArguments(self.signature, dict(arguments))
        settings = {} if config is None else self.settings(arguments, config)
        self.with_settings(settings)(*bound.args, **bound.kwargs)

    def admissions(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Admission]:
        """For calls like this one, which has run. Raises `InputError` if each needs a start of its own."""
        return []

    def settings_may_escape(self, arguments: Arguments) -> bool:
        """Whether a number that it returns or stores may follow the config, as its author knows."""
        return True

    def as_keywords(self, settings: Settings) -> Settings:
        """For a compiled graph, which calls the function itself. Empty if it does not take them all."""
        return settings

    def portable(self, arguments: Arguments) -> Arguments:
        """The arguments in a form that can be described."""
        return arguments

    def reset(self, arguments: Arguments) -> None:  # noqa: B027 (optional)
        """Bring made-up arguments into the state that the function expects."""

    def ensure_takes(self, arguments: Arguments) -> None:  # noqa: B027 (optional)
        """Raises `InputError` for a call that was recorded before an edit of the parameters."""

    def main_name(self, arguments: Arguments) -> str | None:
        tensors = (name for name in self.parameters if is_tensor(arguments.get(name)))
        return self.options.rows or next(tensors, None)

    def main_tensor(self, arguments: Arguments) -> Any:
        given = arguments.get(self.main_name(arguments) or "")
        if (found := given if is_tensor(given) else rows_tensor(given)) is None:
            which = f"{self.options.rows} is not" if self.options.rows else "no argument is"
            raise InputError(f"{which} a tensor, so the call of {self.name} has no shape")
        return found

    def shape(self, arguments: Arguments) -> tuple[int, int, Collection[str]]:
        """M and N, and the scalar arguments that are those numbers."""
        *leading, width = self.main_tensor(arguments).shape or (1,)
        return math.prod(leading), width, ()

    def counted(self, arguments: Arguments) -> Collection[str]:
        """The arguments that tell calls apart: all, or those in `key` and the knobs that the caller sets."""
        return arguments if self.key is None else {*self.key, *self.knobs(arguments)}

    def context(self, arguments: Arguments, paths: Mapping[str, str] | None = None) -> Context:
        counted = self.counted(arguments)
        given = {name: value for name, value in arguments.items() if name in counted}
        context = Context(None if self.any_config_is_right else self._function, given, paths or {})
        # A closure tells one function of a factory from another, so `key` cannot leave it out.
        context.reads = [
            one
            for one in context.reads
            if one.origin != "global" or self.key is None or one.name.partition(".")[0] in self.key
        ]
        return context

    def reads(self, context: Context) -> list[Read]:
        """With the recorded values, where they can be put in place."""
        return [
            replace(one, value=self.recorded[one.name], is_as_written=False)
            if one.name in self.recorded and one.can_be_set
            else one
            for one in context.reads
        ]

    def call_with(self, function: Callable[..., Any], arguments: Arguments) -> Any:
        """Call a user's helper with the arguments that it names, or else with as many as it takes."""
        given = {**self._defaults(), **arguments}
        ordered = {name: given[name] for name in self.parameters if name in given} | given
        taken = inspect.signature(function).parameters.values()
        named = [one for one in taken if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
        kinds = {one.kind for one in taken}
        by_name = all(one.name in ordered or one.default is not one.empty for one in named)
        if by_name and inspect.Parameter.VAR_POSITIONAL not in kinds:
            if inspect.Parameter.VAR_KEYWORD in kinds:
                return function(**ordered)
            return function(**{one.name: ordered[one.name] for one in named if one.name in ordered})
        positional = [name for name, one in self.parameters.items() if one.kind <= one.POSITIONAL_OR_KEYWORD]
        values = [value for name, value in ordered.items() if name in positional]
        return function(*(values if inspect.Parameter.VAR_POSITIONAL in kinds else values[: len(named)]))

    def _defaults(self) -> Arguments:
        return {name: one.default for name, one in self.parameters.items() if one.default is not one.empty}


def word(value: object) -> str:
    """A knob's choice as a word. Empty for an object that has none."""
    if isinstance(value, tuple | list):
        text = ",".join(word(item) for item in value)
    elif isinstance(value, dict):
        words = {key: word(item) for key, item in value.items()}
        text = ",".join(sorted(f"{key}:{spelled}" for key, spelled in words.items() if spelled))
    elif is_dtype(value):
        text = dtype_name(value)
    elif value is None or isinstance(value, int | float | str):
        text = str(value).lower()
    else:
        return str(getattr(value, "name", "")).lower() if hasattr(value, "_value_") else ""  # An enum.
    return text if not text or PLAIN_WORD.fullmatch(text) else hashlib.sha256(text.encode()).hexdigest()[:12]


def config_value(choice: object) -> Value:
    """A knob's choice as a config holds it. The choice itself is found again by comparing these."""
    if isinstance(choice, bool):
        return choice
    if hasattr(choice, "__index__"):
        return int(choice.__index__())
    if choice is None:
        return OWN_RULE
    if text := (choice if isinstance(choice, str) and PLAIN_WORD.fullmatch(choice) else word(choice)):
        return text
    raise InputError(f"{quoted(choice)} cannot be a choice: give numbers, words, dtypes or tuples of those")


def _spec_of(function: Callable[..., Any], name: str | None, decorating: FrameType | None) -> LauncherSpec:
    defined = inspect.unwrap(function)
    file = _absolute(inspect.getfile(defined))
    code = Code(module_name(defined.__globals__), defined.__qualname__, file, with_python=True)
    origin = Origin(code.module, file, code)
    if decorating:
        origin = Origin(module_name(decorating.f_globals), _absolute(decorating.f_code.co_filename), code)
    summary = (inspect.getdoc(function) or f"{code.qualified_name} in {file}").partition("\n")[0]
    return LauncherSpec(name or _name_of(function.__name__, Path(file)), summary=summary, origin=origin)


def names_for(function: FunctionType) -> Iterator[str]:
    """Ever longer operator names for a function that nobody named. A method's begin with its class."""
    file = Path(function.__code__.co_filename).resolve()
    own = function.__qualname__.rpartition("<locals>.")[2]
    for prefix in ("", _package_of(file), f"{_package_of(file)}_{file.stem}"):
        yield (name := _as_name(re.sub("_+", "_", f"{prefix}_{own.replace('.', '_')}")[-56:]) or "launcher")
    yield from (f"{name}_{number}" for number in itertools.count(2))


def _name_of(function: str, file: Path) -> str:
    if not _is_built_in(name := _as_name(function)):
        return name
    name = _as_name(f"{_package_of(file)}_{name}")
    return name + "_" * _is_built_in(name)


def _is_built_in(name: str) -> bool:
    return any(spec.name == name for spec in BUILTIN_SPECS)


def _package_of(file: Path) -> str:
    """From the folders, so that it is the same for a script, under `python -m` and on an import."""
    packages = takewhile(lambda folder: (folder / "__init__.py").exists(), file.parents)
    return [file.stem, *(folder.name for folder in packages)][-1]


def _as_name(text: str) -> str:
    return re.sub(r"[^a-z0-9_]", "_", text.lower()).lstrip("_0123456789")


def module_name(names: Mapping[str, Any]) -> str:
    """Under `python -m` too it is the name to import, on which relative imports rest."""
    return str(getattr(names.get("__spec__"), "name", names["__name__"]))


def _absolute(file: str) -> str:
    return str(Path(file).resolve())
