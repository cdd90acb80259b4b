"""What a decorated function does on each call in a model: it looks a config up, and is counted."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ..core.calls import call_text
from ..core.config import Config
from ..core.errors import InputError
from ..core.snapshot import family_of
from ..core.workload import Workload
from ..runtime import Choice, Dispatcher, dispatcher_for
from ..runtime.choice import record, traces
from ..runtime.problems import Problems
from ..runtime.process import is_set_up
from . import tracing
from .call_keys import CallKeys, Key, tensor_picker
from .decorated import Arguments, Settings, Tuned, is_tensor
from .describing import describe

FIRST_WAIT_SECONDS = 0.5
"""What a function's first call gives the service. Compiling a config that is then replaced takes longer."""
MAX_SHAPES = 8192
MAX_BACKUP_BYTES = 256 << 20

observers: list[Callable[[Tuned, Arguments, Workload], None]] = []
"""Each is told of every new kind of call that is looked up, before it runs."""

_problems = Problems()
_silent: set[Dispatcher] = set()


@dataclass(slots=True, eq=False)
class _Shape:
    """Calls with equal shapes, dtypes and scalars, and what they last ran."""

    own: Callable[..., Any]
    """The function, with its own default."""
    run: Callable[..., Any]
    """The function, with the settings of `config`."""
    workload: Workload | None = None
    """None where there is nothing to look up."""
    chip: str = ""
    is_capturing: Callable[[], bool] = bool
    any_private: Callable[[tuple[Any, ...], dict[str, Any]], bool] | None = None
    """None on a device that has no formats."""
    is_observed: bool = False
    choice: Choice | None = None
    """The dispatcher's answer that `config` follows."""
    config: Config | None = None


class Lookup:
    def __init__(self, function: Tuned, run: Callable[..., Any], has_own_default: bool = True) -> None:
        self._function, self._run, self._has_own_default = function, run, has_own_default
        self._keys = CallKeys(function.positional)
        self._shapes: dict[Key, _Shape] = {}
        self._compiled: dict[object, dict[Config | None, None]] = {}
        """By family and chip, the configs that have run, the latest last."""
        self._dispatcher: Dispatcher | None = None
        self._name = function.name
        tracing.lookups[function.name] = self._settings_in_graph

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            return self._run(*args, **kwargs, **tracing.settings(torch, self._name, args, kwargs))
        is_served = is_set_up() or observers or traces
        if self._has_own_default and not is_served:
            return self._run(*args, **kwargs)
        try:
            shape = self._shapes.get(self._keys.of(args, kwargs))
        except TypeError:  # A tracer's symbolic sizes have no hash.
            return self._run(*args, **kwargs, **self._own(self._function.bind(args, kwargs)))
        if shape is None:
            shape = self._new_shape(args, kwargs)
        # Champions were checked and timed on rows, and a recorded call would be made again on rows.
        if shape.workload is None or not is_served or (shape.any_private and shape.any_private(args, kwargs)):
            return shape.own(*args, **kwargs)
        dispatcher = dispatcher_for(shape.chip)
        if shape.choice is None or dispatcher is not self._dispatcher:
            self._introduce(shape, dispatcher, self._function.bind(args, kwargs))
        choice = dispatcher.answer(shape, shape.workload)
        if shape.is_capturing():
            self._hold(shape, dispatcher, choice, self._function.bind(args, kwargs))
        elif choice is not shape.choice:
            return self._switch(shape, dispatcher, choice, args, kwargs)
        if traces:
            self._trace(shape, choice, self._function.bind(args, kwargs))
        return shape.run(*args, **kwargs)

    def _new_shape(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Shape:
        arguments = self._function.bind(args, kwargs)
        shape = self._shape_of(arguments)
        if len(self._shapes) >= MAX_SHAPES:
            self._shapes.clear()
        if shape.workload:
            self._keys.ignore(self._function.without_bearing(arguments))
            shape.any_private = _private_test(self._function.main_tensor(arguments), args, kwargs)
        self._shapes[self._keys.of(args, kwargs)] = shape
        return shape

    def _shape_of(self, arguments: Arguments, device: Any = None) -> _Shape:
        function, own = self._function, self._function.with_settings(self._own(arguments))
        shape = _Shape(own, own)
        with _problems.tolerating(f"{function.name} runs its own default"):
            if (main := function.main_tensor(arguments)) is None:  # A kernel's warm-up may have none.
                return shape
            from ..kernels.devices import can_run, chip_of  # It loads torch, which the tensors have done.

            device = device or main.device
            if can_run(device) and all(function.shape(arguments)[:2]) and function.default(arguments):
                shape.chip = chip_of(device).name
                module = sys.modules["torch"].get_device_module(device)
                shape.is_capturing = getattr(module, "is_current_stream_capturing", bool)
                shape.workload = function.workload(arguments)
        return shape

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

    def _ran(self, shape: _Shape) -> dict[Config | None, None]:
        assert shape.workload is not None
        return self._compiled.setdefault((family_of(shape.workload), shape.chip), {})

    def _hold(self, shape: _Shape, dispatcher: Dispatcher, choice: Choice, arguments: Arguments) -> None:
        """While a graph is captured, run only what has run, since anything else would be compiled."""
        assert shape.workload is not None
        dispatcher.captured(shape.workload)
        if shape.choice is None:
            ran = self._ran(shape)
            # Another champion comes last, since its outputs were checked at other row counts.
            config = next((one for one in (choice.config, None, *reversed(ran)) if one in ran), None)
            shape.config, settings = self._offered(arguments, config)
            shape.run = self._function.with_settings(settings)

    def _switch(
        self, shape: _Shape, dispatcher: Dispatcher, choice: Choice, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        arguments, ran = self._function.bind(args, kwargs), self._ran(shape)
        config, settings = self._offered(arguments, choice.config)
        run = self._function.with_settings(settings)
        if config is None or (shape.choice and config == shape.config):
            result = run(*args, **kwargs)
        else:
            restore = _backup(arguments)
            try:
                result = run(*args, **kwargs)
            except Exception as error:
                may_be_its_fault = type(error).__name__ != "OutOfMemoryError"
                if restore is None:
                    if may_be_its_fault:
                        dispatcher.reject(choice, error)
                    raise
                restore()
                config, run = None, shape.own
                # Only if the default runs was the config at fault, and not the arguments or the device.
                result = run(*args, **kwargs)
                if may_be_its_fault:
                    choice = dispatcher.reject(choice, error)
        shape.config, shape.run, shape.choice = config, run, choice
        ran.pop(config, None)
        ran[config] = None
        if traces:
            self._trace(shape, choice, arguments)
        return result

    def _trace(self, shape: _Shape, choice: Choice, arguments: Arguments) -> None:
        if shape.config != choice.config:
            reason = "the champion's config is not among this call's choices, or a graph is being captured"
            choice = Choice(choice.workload, "nearest" if shape.config else "default", reason)
        record(replace(choice, config=shape.config or self._function.default(arguments)))

    def _settings_in_graph(self, args: tuple[Any, ...], kwargs: dict[str, Any], device: Any) -> Settings:
        """For `torch.compile`, whose graph keeps them and then runs none of this."""
        arguments = self._function.bind(args, kwargs)
        shape = self._shape_of(arguments, device) if device else None
        if shape is None or shape.workload is None or not (is_set_up() or observers):
            return self._own(arguments)
        dispatcher = dispatcher_for(shape.chip)
        self._introduce(shape, dispatcher, arguments)
        dispatcher.captured(shape.workload)
        return self._offered(arguments, dispatcher.choose(shape.workload).config)[1]


def _private_test(
    main: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[[tuple[Any, ...], dict[str, Any]], bool] | None:
    from ..kernels.formats import has_formats, private_test  # It loads torch, which the tensors have done.

    if not has_formats(main.device):
        return None
    example = (*args, *kwargs.values())
    pick = tensor_picker(example)
    test = private_test(pick(example))
    return lambda args, kwargs: test(pick((*args, *kwargs.values()) if kwargs else args))


def _backup(arguments: Arguments) -> Callable[[], None] | None:
    """A launcher that fails halfway may have changed its arguments. None if they are too large to copy."""
    values = (
        item for value in arguments.values() for item in (value if type(value) in (tuple, list) else [value])
    )
    tensors = [value.detach() for value in values if is_tensor(value)]
    if sum(tensor.nbytes for tensor in tensors) > MAX_BACKUP_BYTES:
        return None
    try:
        copies = [tensor.clone() for tensor in tensors]
    except RuntimeError:
        return None

    def restore() -> None:
        for tensor, copy in zip(tensors, copies, strict=True):
            if not tensor.equal(copy):
                tensor.data.copy_(copy)

    return restore
