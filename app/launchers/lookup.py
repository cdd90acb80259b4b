"""What a decorated function does on each call in a model: it looks a config up, and is counted."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from ..core.config import Config
from ..core.errors import InputError
from ..core.key_differences import hint
from ..core.snapshot import Family, family_of
from ..core.workload import Workload
from ..runtime import Choice, Dispatcher, dispatcher_for
from ..runtime.answers import Answer
from ..runtime.choice import record, traces
from ..runtime.problems import Problems
from ..runtime.problems import describe as describe_error
from ..runtime.process import dispatchers, is_set_up
from ..runtime.row_patterns import Patterns
from . import tracing
from .calls.autograd_context import StillPacked, is_packed, proxy_for, readable
from .calls.context import Context
from .calls.describing import describe
from .calls.key import Key, Unknown
from .calls.key_reader import Reader, Reading, reader_for
from .changes import count_launches, launches, watch_generators
from .decorated import Arguments, Settings, Tuned
from .seen import Seen
from .shapes import Shape, widen

FIRST_WAIT_SECONDS = 0.5
"""What a function's first call gives the service. Compiling a config that is then replaced takes longer."""
MAX_SHAPES = 8192
_MAX_FAMILIES = 256
_MAX_READERS = 4

observers: list[Callable[[Tuned, Arguments, Workload], None]] = []
"""Each is told of every new kind of call that is looked up, before it runs."""

_problems = Problems()
_silent: set[Dispatcher] = set()


class _Attempt(NamedTuple):
    """A call, and how things stood before it ran."""

    shape: Shape
    dispatcher: Dispatcher
    answer: Answer
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    reading: Reading
    launched: int


class Lookup:
    def __init__(self, function: Tuned, run: Callable[..., Any], has_own_default: bool = True) -> None:
        self._function, self._run, self._has_own_default = function, run, has_own_default
        self._readers: dict[tuple[object, ...], list[Reader]] = {}
        """By the types and the keywords of a call, the latest first. Objects of one type may differ."""
        self._shapes: dict[object, Shape] = {}
        self._patterns: Patterns[Shape] = Patterns()
        self._last: Any = None
        """The latest call's reader, key and shape."""
        self._seen = Seen(function)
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
            read, last_key, shape = self._last
            key, tensors, _ = reading = read(args, kwargs)
            if key != last_key:
                shape = self._shapes.get(key) or self._at_new_rows(key, args, kwargs)
                self._last = read, key, shape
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
        dispatcher, answer = dispatchers.get(shape.chip) or dispatcher_for(shape.chip), shape.answer
        if answer is None or not dispatcher.count(answer):
            return self._ask(shape, dispatcher, args, kwargs, reading)
        if shape.is_capturing():
            dispatcher.captured(answer.choice.workload)
        launched = launches[0]
        try:
            result = shape.run(*args, **kwargs)
        except Exception as error:
            if shape.config is not None:
                attempt = _Attempt(shape, dispatcher, answer, args, kwargs, reading, launched)
                return self._fall_back(attempt, error, shape.draws)
            if not (shape.is_stretch and self._function.any_config_is_right):
                raise
            # At these rows the compiler may refuse the first config, and take the next.
            return self._ask(shape, dispatcher, args, kwargs, reading)
        if traces:
            self._trace(shape, answer.choice, args, kwargs)
        return result

    def _at_new_rows(
        self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Shape | None:
        if observers or not (found := self._patterns.find(key, _with_rows)):
            return None
        shape, rows = found
        if shape.admits and not shape.admits(args, kwargs):
            return None
        shape.answer.counter.widen(rows)
        self._patterns.keep(self._shapes, key, shape)
        return shape  # type: ignore[no-any-return]

    def _ask(
        self,
        shape: Shape,
        dispatcher: Dispatcher,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        reading: Reading,
    ) -> Any:
        """A call whose shape has no answer that still holds."""
        assert shape.workload is not None
        if shape.is_stretch:
            self._patterns.drop(lambda one: one is shape)
            self._shapes.pop(reading[0], None)
            self._last = None
            return self.call(args, kwargs)
        arguments = self._function.bind(args, kwargs)
        if shape.answer is None or dispatcher is not self._dispatcher:
            self._introduce(shape, dispatcher, arguments)
            self._seen.note(shape.workload, shape.chip, arguments)
        answer = dispatcher.answer(shape.workload, shape.key)
        answer.counter.calls += 1
        attempt = _Attempt(shape, dispatcher, answer, args, kwargs, reading, launches[0])
        return self._hold(attempt, arguments) if shape.is_capturing() else self._switch(attempt, arguments)

    def _needs_proxy(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        return self._reads_saved_tensors and any(map(is_packed, (*args, *kwargs.values())))

    def _find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Shape, Reading]:
        kinds = (*map(type, args), *kwargs, *map(type, kwargs.values()))
        for read in (readers := self._readers.get(kinds, [])):
            with suppress(Exception):
                key = (reading := read(args, kwargs))[0]
                if shape := self._shapes.get(key) or self._at_new_rows(key, args, kwargs):
                    self._last = read, key, shape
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
            return Shape(own, own), ((), (), None)
        if len(self._shapes) >= MAX_SHAPES:
            self._shapes, self._readers = {}, {}
        shape = known or self._shape_of(arguments, context, tensors)
        others = [one for one in readers if one.__code__ != read.__code__]
        self._readers[kinds] = [read, *others][:_MAX_READERS]
        self._shapes[key], self._last = shape, (read, key, shape)
        return shape, reading

    def _shape_of(
        self, arguments: Arguments, context: Context | None, tensors: Sequence[Any], device: Any = None
    ) -> Shape:
        function, own = self._function, self._function.with_settings(self._own(arguments))
        shape = Shape(own, own)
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

    def _introduce(self, shape: Shape, dispatcher: Dispatcher, arguments: Arguments) -> None:
        """Tell the observers and the dispatcher of a new call. Of a new function, wait for its champions."""
        assert shape.workload is not None
        if not shape.is_observed:
            shape.is_observed = not shape.is_capturing()  # Its tensors can be read only later.
            for observer in observers:
                observer(self._function, arguments, shape.workload)
        if not dispatcher.is_idle and dispatcher.takes_description(shape.workload):
            with _problems.tolerating(f"the calls of {self._function.name} cannot be reported"):
                dispatcher.describe(shape.workload, describe(self._function, arguments).call)
        if dispatcher is not self._dispatcher:
            self._dispatcher = dispatcher
            for other in list(self._shapes.values()):
                other.answer = other.answer if other.is_stretch else None
            dispatcher.feed.operators.add(self._function.name)
            may_wait = dispatcher not in _silent and not dispatcher.frozen and not shape.is_capturing()
            if may_wait and not dispatcher.refresh(FIRST_WAIT_SECONDS):
                _silent.add(dispatcher)

    def _offered(self, arguments: Arguments, config: Config | None) -> tuple[Config | None, Settings]:
        """The config if it is among this call's choices, which may follow its row count. Else the default."""
        with suppress(InputError):
            if config is not None:
                return config, self._function.settings(arguments, config)
        return None, self._own(arguments)

    def _hold(self, attempt: _Attempt, arguments: Arguments) -> Any:
        """While a graph is captured, run only what is compiled. Frozen ranks run one config, whatever ran."""
        shape, dispatcher, answer, args, kwargs, *_ = attempt
        choice, rows = answer.choice, answer.choice.workload.rows
        dispatcher.captured(answer.choice.workload)
        ready = self._seen.compiled(choice.workload, shape.chip)
        if dispatcher.frozen or choice.config in ready:
            config = choice.config
        elif shape.answer:
            config = shape.config
        else:
            suiting = (
                one.config for one in reversed(ready.values()) if one and one.min_rows <= rows <= one.max_rows
            )
            config = next((one for one in (None, *suiting) if one in ready), None)
        config, settings = self._offered(arguments, config)
        if config != shape.config or shape.answer is None:
            shape.config, shape.run = config, self._function.with_settings(settings)
        try:
            result = shape.run(*args, **kwargs)
        except Exception as error:
            if config is None:
                raise
            return self._fall_back(attempt, error, shape.draws)
        if traces:
            self._trace(shape, choice, args, kwargs)
        return result

    def _switch(self, attempt: _Attempt, arguments: Arguments) -> Any:
        """A shape's first call under an answer. The shape changes only after it, for other threads' sake."""
        shape, dispatcher, answer, args, kwargs, reading, _ = attempt
        choice = answer.choice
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
        shape.config, shape.run, shape.draws, shape.answer = config, run, has_drawn(), answer
        ready = self._seen.compiled(choice.workload, shape.chip)
        ready.pop(config, None)
        ready[config] = choice.champion if config else None
        if not observers:
            with _problems.tolerating(f"each new row count of {self._function.name} is looked up in full"):
                widen(self._patterns, self._function, shape, reading[0], (args, kwargs), dispatcher)
        if traces:
            self._trace(shape, choice, args, kwargs)
        return result

    def _fall_back(self, attempt: _Attempt, error: Exception, has_drawn: bool) -> Any:
        shape, dispatcher, answer, args, kwargs, *_ = attempt
        choice = answer.choice
        is_to_blame = type(error).__name__ != "OutOfMemoryError" and choice.champion is not None
        if has_drawn or self._has_changed(attempt):
            if is_to_blame:
                dispatcher.reject(choice, error)
            raise error
        if shape.is_stretch:  # Its other row counts have not failed.
            own = self._function.with_settings(self._own(self._function.bind(args, kwargs)))
            shape = replace(shape, own=own)
        # Only if the default runs was the config at fault, and not the arguments or the device.
        result = shape.own(*args, **kwargs)
        choice = dispatcher.reject(choice, error) if is_to_blame else choice
        shape.config, shape.run, shape.answer = None, shape.own, answer
        self._seen.compiled(choice.workload, shape.chip)[None] = None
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

    def _trace(self, shape: Shape, choice: Choice, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        arguments = self._function.bind(args, kwargs)
        if shape.is_stretch:
            choice = replace(choice, workload=choice.workload.with_rows(self._function.shape(arguments)[0]))
        if shape.config != choice.config:
            reason = "the champion's config is not among this call's choices, or a graph is being captured"
            choice = Choice(choice.workload, "nearest" if shape.config else "default", reason)
        elif self._hint and not choice.champion:
            choice = replace(choice, reason=f"{choice.reason}. {self._hint}")
        config = shape.config or self._function.default(arguments)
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
        answer = dispatcher.answer(shape.workload, shape.key)
        dispatcher.count(answer)
        dispatcher.captured(answer.choice.workload)
        return self._offered(arguments, answer.choice.config)[1]


def _with_rows(shape: Shape, _length: int, rows: int) -> tuple[Shape, int]:
    return shape, rows
