"""An autotuned kernel in `torch.compile` and `wrap_triton`, which get the one config that we choose.

They never call an autotuner's `run`, but hand its configs to Inductor, which times them all. A pruner of ours
could not prevent that: torch 2.7 fails on any pruner beside `heuristics` or a caller's `num_warps`.
"""

import copy
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from .. import tracing
from ..batching import unbatched
from .configs import bind, offered, options_of, settled_as
from .launching import is_refusal

CHOSEN = "tiletune_config"
"""The one setting of an autotuned kernel, which is its config's key."""

_TRACER = "torch._higher_order_ops.triton_kernel_wrap"


def intercept(kind: type) -> None:
    if tracer := getattr(sys.modules.get(_TRACER), "TritonHOPifier", None):
        _intercept(tracer, kind)


@cache
def _intercept(tracer: Any, kind: Any) -> None:
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    untraced = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    # Dynamo breaks its graph at a kernel with hooks, and would then trace our call, bit by bit.
    for entry in (kind.run, kind.__getitem__(None, None)):
        frames.set_code_exec_strategy(entry.__code__, untraced)
    trace = tracer.call_triton_kernel

    def trace_one_config(self: Any, variable: Any, args: Any, kwargs: dict[str, Any], dynamo: Any) -> Any:
        tuner = variable.kernel
        if isinstance(tuner, kind) and variable.grid is not None:
            if dynamo is None and not _modes()._get_current_dispatch_mode():  # Nothing traces this call.
                return tuner[variable.grid](*args, **kwargs)
            known: Callable[[Any], Any] = _example if dynamo else lambda value: value
            keywords = {name: known(value) for name, value in {**kwargs, "grid": variable.grid}.items()}
            config = _choose(tuner, tuple(map(known, args)), keywords)
            variable = type(variable)(tuner.alone(config), None, variable.grid)
        return trace(self, variable, args, kwargs, dynamo)

    tracer.call_triton_kernel = trace_one_config


def _choose(tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    arguments = bind(tuner.arg_names, args, kwargs)
    configs = offered(tuner, arguments)  # Whatever a pruner asks of a symbol becomes a guard of the graph.
    with _modes()._disable_current_modes():
        with settled_as(configs):
            wanted = tracing.settings(sys.modules["torch"], tuner.kernel.token, args, kwargs)[CHOSEN]
        order = [configs[one] for one in sorted(configs, key=lambda one: one.key != wanted)]
        example = {name: _concrete(value) for name, value in arguments.items()}
        config = order[0]
        if len(order) > 1:
            config = tuner.refusals.first_that_runs(
                order, example, lambda one: _compiled(tuner, one, example)
            )
    tuner.best_config, config = config, copy.copy(config)
    config.kwargs = {name: value for name, value in config.kwargs.items() if name not in arguments}
    return config


def _compiled(tuner: Any, config: Any, example: dict[str, Any]) -> Any:
    """With one config, the graph could not skip it later. Any other fault is for the graph to report."""
    try:
        launch = options_of(config, example) | example | {"grid": (1,), "warmup": True}
        # A GPU's limits are checked only when the binary is loaded.
        unbatched(tuner.fn.run)(**launch)._init_handles()
    except Exception as error:
        if is_refusal(error):
            raise
    return config


def _example(variable: Any) -> Any:
    """What Dynamo knows of an argument: a constant, a symbol or a fake tensor."""
    from ...kernels.formats import any_private  # It loads torch, which decorating must not.

    variable = variable.realize()
    if variable.is_python_constant():
        return variable.as_python_constant()
    if isinstance(items := getattr(variable, "items", None), list):
        return tuple(map(_example, items))
    with suppress(NotImplementedError, AttributeError):
        known = variable.as_proxy().node.meta
        given = known["grapharg"].example if "grapharg" in known else None
        # A fake tensor has no format.
        return given if hasattr(given, "untyped_storage") and any_private([given]) else known["example_value"]
    return object()


def _concrete(value: Any) -> Any:
    """As in the call that is being traced, read so that the graph gains no guard."""
    torch = sys.modules["torch"]
    if isinstance(value, torch.Tensor):
        shape, strides = ([_concrete(one) for one in sizes] for sizes in (value.shape, value.stride()))
        return torch.empty_strided(shape, strides, dtype=value.dtype, device="meta")
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return value.node.pytype(2) if value.node.hint is None else value.node.hint
    return value


def _modes() -> Any:
    return sys.modules["torch.utils._python_dispatch"]
