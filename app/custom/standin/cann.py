"""The Python modules of CANN, and of later triton-ascend releases, that kernel libraries import."""

import importlib
import sys

import triton.language as tl

from . import chip
from .device import NoStandIn, module

_EXTENSIONS = (
    "cast",
    "compile_hint",
    "extract_slice",
    "flip",
    "get_element",
    "insert_slice",
    "multibuffer",
    "parallel",
    "sort",
    "sync_block_all",
    "sync_block_set",
    "sync_block_wait",
)


def install() -> None:
    # Libraries size their tiles by this answer.
    platform = {"get_soc_spec": _soc_spec, "set_current_compile_soc_info": lambda *_, **__: None}
    common = module("tbe.common", {"platform": module("tbe.common.platform", platform)})
    module("tbe", {"common": common})
    if "triton.language.extra.ascend" in sys.modules and "triton.language.extra.cann" not in sys.modules:
        _add_later_names()


def _soc_spec(key: str) -> object:
    answers = {
        "UB_SIZE": chip().ub_bytes,
        "L2_SIZE": chip().l2_bytes,
        "CORE_NUM": chip().cube_cores,
        "CUBE_CORE_CNT": chip().cube_cores,
        "VECTOR_CORE_CNT": chip().vector_cores,
        "FULL_SOC_VERSION": chip().name,
    }
    if key not in answers:
        raise NoStandIn(f"get_soc_spec({key!r})")
    return answers[key]


def _add_later_names() -> None:
    """Release 3.2.1 moved these, and a library that is written for it does not import without them."""
    name = "triton.language.extra.cann"
    libdevice = sys.modules[f"{name}.libdevice"] = importlib.import_module(
        "triton.language.extra.ascend.libdevice"
    )
    members = {key: getattr(tl, key) for key in _EXTENSIONS if hasattr(tl, key)}
    extension = module(f"{name}.extension", members, needs="a later triton-ascend than 3.2.0")
    tl.extra.cann = module(name, {"libdevice": libdevice, "extension": extension})
