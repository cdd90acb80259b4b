"""What a decorated function does on each call in a model: it looks a config up, and is counted."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..core.calls import call_text
from ..core.config import Config
from ..core.errors import InputError
from ..core.key_differences import hint
from ..core.snapshot import Entry, Family, family_of
from ..core.workload import Workload
from ..runtime import Choice, Dispatcher, dispatcher_for
from ..runtime.choice import record, traces
from ..runtime.problems import Problems
from ..runtime.problems import describe as describe_error
from ..runtime.process import dispatchers, is_set_up
from . import tracing
from .calls.autograd_context import StillPacked, is_packed, proxy_for, readable
from .calls.context import Context
from .calls.describing import describe
from .calls.key import Key, Unknown
from .calls.key_reader import Reader, Reading, reader_for
from .changes import count_launches, launches, watch_generators
from .decorated import Arguments, Settings, Tuned

FIRST_WAIT_SECONDS = 0.5
"""What a function's first call gives the service. Compiling a config that is then replaced takes longer."""
MAX_SHAPES = 8192
_MAX_FAMILIES = 256
_MAX_READERS = 4

observers: list[Callable[[Tuned, Arguments, Workload], None]] = []
"""Each is told of every new kind of call that is looked up, before it runs."""

_problems = Problems()
_silent: set[Dispatcher] = set()


@dataclass(slots=True, eq=False)
class _Shape:
    """Calls with one key and one row count, and what they last ran."""

    own: Callable[..., Any]
    """The function, with its own default."""
    run: Callable[..., Any]
    """The function, with the settings of `config`."""
    read: Reader | None = None
    call_key: object = None
    workload: Workload | None = None
    """None where there is nothing to look up."""
    key: Key | None = None
    chip: str = ""
    is_capturing: Callable[[], bool] = bool
    any_private: Callable[[Sequence[Any]], bool] | None = None
    """None on a device that has no formats."""
    is_observed: bool = False
    choice: Choice | None = None
    """The dispatcher's answer that `config` follows."""
    config: Config | None = None
    may_write: bool = True
    """Whether the function's Python can change a tensor in place."""
    changes_objects: bool = False
    draws: bool = False
    """Whether its last first call drew random numbers."""


class _Attempt(NamedTuple):
    """A call, and how things stood before it ran."""

    shape: _Shape
    dispatcher: Dispatcher
    choice: Choice
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    reading: Reading
    launched: int


class Lookup:
    def __init__(self, function: Tuned, run: Callable[..., Any], has_own_default: bool = True) -> None:
        self._function, self._run, self._has_own_default = function, run, has_own_default
        self._readers: dict[tuple[object, ...], list[Reader]] = {}
        """By the types and the keywords of a call, the latest first. Objects of one type may differ."""
        self._shapes: dict[object, _Shape] = {}
        self._last: Any = None
        self._compiled: dict[object, dict[Config | None, Entry | None]] = {}
        """By family and chip, the configs that have run, the latest last, and their champions."""
        self._families: set[Family] = set()
        self._hint: str | None = None
        self._dispatcher: Dispatcher | None = None
        self._token = function.token
        self._reads_saved_tensors = False
        tracing.lookups[function.token] = self

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            return self._run(*args, **kwargs, **tracing.settings(torch, self._token, args, kwargs))
        is_served = dispatchers or is_set_up() or observers or traces
        if self._has_own_default and not is_served:
            return self._run(*args, **kwargs)
        try:
            shape = self._last
            key, tensors, _ = reading = shape.read(args, kwargs)
            if key != shape.call_key:
                shape = self._last = self._shapes[key]
        except Exception:  # Another kind of call, or one that has no key, such as with a nested tensor.
            shape = None
        if shape is None:
            if not self._needs_proxy(args, kwargs):
                shape, reading = self._find(args, kwargs)
            if shape is None or self._needs_proxy(args, kwargs):
                return self.call(tuple(map(proxy_for, args)), readable(kwargs))
            tensors = reading[1]
        # Champions were checked and timed on rows, and a recorded call would be made again on rows.
        if shape.workload is None or not is_served or (shape.any_private and shape.any_private(tensors)):
            return shape.own(*args, **kwargs)
        dispatcher = dispatchers.get(shape.chip) or dispatcher_for(shape.chip)
        if shape.choice is None or dispatcher is not self._dispatcher:
            self._introduce(shape, dispatcher, self._function.bind(args, kwargs))
        choice = dispatcher.answer(shape, shape.workload, shape.key)
        if shape.is_capturing():
            self._hold(shape, dispatcher, choice, self._function.bind(args, kwargs))
        elif choice is not shape.choice:
            return self._switch(_Attempt(shape, dispatcher, choice, args, kwargs, reading, launches[0]))
        launched = launches[0]
        try:
            result = shape.run(*args, **kwargs)
        except Exception as error:
            if shape.config is None:
                raise
            attempt = _Attempt(shape, dispatcher, choice, args, kwargs, reading, launched)
            return self._fall_back(attempt, error, shape.draws)
        if traces:
            self._trace(shape, choice, args, kwargs)
        return result

    def _needs_proxy(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        return self._reads_saved_tensors and any(map(is_packed, (*args, *kwargs.values())))

    def _find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[_Shape, Reading]:
        kinds = (*map(type, args), *kwargs, *map(type, kwargs.values()))
        for read in (readers := self._readers.get(kinds, [])):
            with suppress(Exception):
                reading = read(args, kwargs)
                shape = self._last = self._shapes[reading[0]]
                shape.read = read
                return shape, reading
        function = self._function
        try:
            arguments = function.bind(args, kwargs)
            read, context = reader_for(function, arguments, args, kwargs)
            key, tensors, _ = reading = read(args, kwargs)
            known = self._shapes.get(key)
        except Exception as error:
            self._reads_saved_tensors |= isinstance(error, StillPacked)
            # A tracer's symbolic sizes have no hash.
            if "SymInt" not in str(error) and not self._needs_proxy(args, kwargs):
                _problems.note(f"some calls of {function.name} run its own default", describe_error(error))
            settings = {} if self._has_own_default else self._own(function.bind(args, kwargs))
            own = function.with_settings(settings)
            return _Shape(own, own), ((), (), None)
        if len(self._shapes) >= MAX_SHAPES:
            self._shapes, self._readers, self._compiled = {}, {}, {}
        shape = known or self._shape_of(arguments, context, tensors)
        shape.read, shape.call_key = read, key
        others = [one for one in readers if one.__code__ != read.__code__]
        self._readers[kinds] = [read, *others][:_MAX_READERS]
        self._shapes[key] = self._last = shape
        return shape, reading

    def _shape_of(
        self, arguments: Arguments, context: Context | None, tensors: Sequence[Any], device: Any = None
    ) -> _Shape:
        function, own = self._function, self._function.with_settings(self._own(arguments))
        shape = _Shape(own, own)
        if context:
            shape.may_write, shape.changes_objects = context.may_write, context.changes_objects
        with _problems.tolerating(f"{function.name} runs its own default"), suppress(Unknown):
            if (main := function.main_tensor(arguments)) is None:  # A kernel's warm-up may have none.
                return shape
            # They load torch, which the tensors have done.
            from ..kernels.devices import can_run, chip_of
            from ..kernels.formats import has_formats, private_test

            device = device or main.device
            if can_run(device) and all(function.shape(arguments)[:2]) and function.default(arguments):
                shape.chip = chip_of(device).name
                module = sys.modules["torch"].get_device_module(device)
                shape.is_capturing = getattr(module, "is_current_stream_capturing", bool)
                shape.any_private = private_test(tensors) if has_formats(main.device) else None
                shape.key = Key(function, arguments, context)
                shape.workload = shape.key.workload
                self._watch_values(family_of(shape.workload))
        return shape

    def _watch_values(self, family: Family) -> None:
        if family not in self._families and len(self._families) < _MAX_FAMILIES:
            self._families.add(family)
            if found := hint(self._families):
                self._hint = found
                _problems.note(f"many calls of {self._function.name} run its own default", found)

    def _own(self, arguments: Arguments) -> Settings:
        function = self._function
        return {} if self._has_own_default else function.settings(arguments, function.default(arguments))

    def _introduce(self, shape: _Shape, dispatcher: Dispatcher, arguments: Arguments) -> None:
        """Tell the observers and the dispatcher of a new call. Of a new function, wait for its champions."""
        assert shape.workload is not None
        if not shape.is_observed:
            shape.is_observed = not shape.is_capturing()  # Its tensors can be read only later.
            for observer in observers:
                observer(self._function, arguments, shape.workload)
        if not dispatcher.is_idle:
            with _problems.tolerating(f"the calls of {self._function.name} cannot be reported"):
                call = describe(self._function, arguments).call
                call_text(call)
                dispatcher.describe(shape.workload, call)
        if dispatcher is not self._dispatcher:
            self._dispatcher = dispatcher
            for other in list(self._shapes.values()):
                other.choice = None
            dispatcher.feed.cover(self._function.name)
            may_wait = dispatcher not in _silent and not dispatcher.frozen and not shape.is_capturing()
            if may_wait and not dispatcher.refresh(FIRST_WAIT_SECONDS):
                _silent.add(dispatcher)

    def _offered(self, arguments: Arguments, config: Config | None) -> tuple[Config | None, Settings]:
        """The config if it is among this call's choices, which may follow its row count. Else the default."""
        with suppress(InputError):
            if config is not None:
                return config, self._function.settings(arguments, config)
        return None, self._own(arguments)

    def _ran(self, shape: _Shape, choice: Choice) -> dict[Config | None, Entry | None]:
        return self._compiled.setdefault((family_of(choice.workload), shape.chip), {})

    def _hold(self, shape: _Shape, dispatcher: Dispatcher, choice: Choice, arguments: Arguments) -> None:
        """While a graph is captured, run only what has run, since anything else would be compiled."""
        dispatcher.captured(choice.workload)
        if shape.choice is None:
            ran = self._ran(shape, choice)
            rows, is_any = choice.workload.rows, self._function.any_config_is_right
            earlier = (one for one in reversed(ran.values()) if one)
            others = (one.config for one in earlier if is_any or one.min_rows <= rows <= one.max_rows)
            config = next((one for one in (choice.config, None, *others) if one in ran), None)
            shape.config, settings = self._offered(arguments, config)
            shape.run = self._function.with_settings(settings)

    def _switch(self, attempt: _Attempt) -> Any:
        """A shape's first call under an answer. The shape changes only after it, for other threads' sake."""
        shape, _, choice, args, kwargs, *_ = attempt
        arguments, ran = self._function.bind(args, kwargs), self._ran(shape, choice)
        config, settings = self._offered(arguments, choice.config)
        run = self._function.with_settings(settings)
        has_drawn: Callable[[], bool] = bool
        if config is not None and not self._function.any_config_is_right:
            count_launches()
            has_drawn = watch_generators(self._function.main_tensor(arguments).device)
        try:
            result = run(*args, **kwargs)
        except Exception as error:
            if config is None:
                raise
            return self._fall_back(attempt, error, has_drawn())
        shape.config, shape.run, shape.draws, shape.choice = config, run, has_drawn(), choice
        ran.pop(config, None)
        ran[config] = choice.champion
        if traces:
            self._trace(shape, choice, args, kwargs)
        return result

    def _fall_back(self, attempt: _Attempt, error: Exception, has_drawn: bool) -> Any:
        shape, dispatcher, choice, args, kwargs, *_ = attempt
        is_to_blame = type(error).__name__ != "OutOfMemoryError" and choice.champion is not None
        if has_drawn or self._has_changed(attempt):
            if is_to_blame:
                dispatcher.reject(choice, error)
            raise error
        # Only if the default runs was the config at fault, and not the arguments or the device.
        result = shape.own(*args, **kwargs)
        choice = dispatcher.reject(choice, error) if is_to_blame else choice
        shape.config, shape.run, shape.choice = None, shape.own, choice
        self._ran(shape, choice)[None] = None
        if traces:
            self._trace(shape, choice, args, kwargs)
        return result

    def _has_changed(self, attempt: _Attempt) -> bool:
        """By a launch, a write to a tensor, or a change to any value of the key."""
        if self._function.any_config_is_right:  # Its one launch has failed.
            return False
        if attempt.shape.changes_objects or not count_launches() or launches[0] != attempt.launched:
            return True
        (key, _, versions), (key_now, _, now) = attempt.reading, self._find(attempt.args, attempt.kwargs)[1]
        return key_now != key or (attempt.shape.may_write if versions is None else now != versions)

    def _trace(self, shape: _Shape, choice: Choice, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if shape.config != choice.config:
            reason = "the champion's config is not among this call's choices, or a graph is being captured"
            choice = Choice(choice.workload, "nearest" if shape.config else "default", reason)
        elif self._hint and not choice.champion:
            choice = replace(choice, reason=f"{choice.reason}. {self._hint}")
        config = shape.config or self._function.default(self._function.bind(args, kwargs))
        record(replace(choice, config=config))

    def settings_in_graph(self, args: tuple[Any, ...], kwargs: dict[str, Any], device: Any) -> Settings:
        """For `torch.compile`, whose graph keeps them and then runs none of this."""
        try:
            arguments = self._function.bind(args, kwargs)
        except TypeError:  # A wrapper may take more than its signature says.
            return {}
        shape = self._shape_of(arguments, None, (), device) if device else None
        if shape is None or shape.workload is None or not (is_set_up() or observers):
            return self._own(arguments)
        dispatcher = dispatcher_for(shape.chip)
        self._introduce(shape, dispatcher, arguments)
        choice = dispatcher.answer(shape, shape.workload, shape.key)
        dispatcher.captured(choice.workload)
        return self._offered(arguments, choice.config)[1]
