"""What triton-ascend's `hints` ask for: more values for each config, or configs that are made for a call."""

import importlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ...core.errors import InputError, quoted, unknown
from ...core.triton_release import Release, installed
from ..decorated import Arguments

_STEERING = (
    "enable_ascend_autotune",
    "auto_gen_config",
    "axes",
    "split_params",
    "tiling_params",
    "low_dim_axes",
    "reduction_axes",
    "kernel_type",
    "tunable_parameter",
    "vv_parser_v2_mode",
)
"""The hints for the generator. Each other one lists values of a parameter or of a compiler's option."""
_OPTIONS = (
    "num_stages",
    "multibuffer",
    "multibuffer_mode",
    "unit_flag",
    "limit_auto_multi_buffer_only_for_local_buffer",
    "limit_auto_multi_buffer_of_local_buffer",
    "set_workspace_multibuffer",
    "enable_hivm_auto_cv_balance",
    "tile_mix_vector_loop",
    "tile_mix_cube_loop",
    "enable_ubuf_saving",
)
_GENERATORS = {
    Release.ASCEND_3_2: "triton.runtime.autotiling_tuner",
    Release.ASCEND_3_6: "triton.backends.ascend.runtime.autotuner",
}


class _Generated(Exception):
    """Ends the generator's call before it compiles or times anything."""


def require_hints(hints: Mapping[str, Any], parameters: Iterable[str]) -> None:
    known = [*_STEERING, *_OPTIONS, *parameters]
    for name, values in hints.items():
        if name not in known:
            raise unknown("hint", name, known)
        if name not in _STEERING and not (isinstance(values, list | tuple) and values):
            raise InputError(f"the hint {name} must list the values to try, not {quoted(values)}")


def hinted_choices(hints: Mapping[str, Any], configs: Sequence[Any]) -> dict[str, Sequence[Any]]:
    choices = {name: values for name, values in hints.items() if name not in _STEERING}
    has_mode = any("multibuffer_mode" in given for given in (choices, *(one.kwargs for one in configs)))
    if choices and not has_mode:  # Ascend's autotuner sets the buffers through the stages.
        stages = [1 + is_on for is_on in choices.pop("multibuffer", (False, True))]
        choices.setdefault("num_stages", stages)
    return choices


def asks_for_configs(hints: Mapping[str, Any], configs: Sequence[Any]) -> bool:
    if installed() is Release.ASCEND_3_6:
        return bool(hints.get("auto_gen_config")) or not configs
    return installed() is Release.ASCEND_3_2 and bool(hints.get("enable_ascend_autotune"))


def generated(tuner: Any, named: Arguments, keywords: Arguments) -> list[Any]:
    """The tiles that triton-ascend would time for this call."""

    def stop(_: object) -> None:
        raise _Generated

    release = installed()
    assert release in _GENERATORS
    kind = importlib.import_module(_GENERATORS[release]).AutoTilingTuner
    steering = {name: value for name, value in tuner.hints.items() if name in _STEERING[1:]}
    others = {"hints": steering} if release is Release.ASCEND_3_6 else {}
    generator = kind(tuner.fn, tuner.arg_names, [], tuner.keys, None, None, do_bench=stop, **others)
    generator.prune_configs = stop
    with suppress(_Generated):
        generator.run(**named | keywords)
    return list(generator.configs)
