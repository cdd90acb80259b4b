"""What the stand-in needs under triton-ascend 3.2 alone."""

import importlib
import sys

import triton
import triton.language as tl

from .device import module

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


def install(driver: object) -> None:
    triton.runtime.driver.active = triton.runtime.driver.default = driver
    if "triton.language.extra.cann" not in sys.modules:
        _add_later_names()


def _add_later_names() -> None:
    """Release 3.2.1 moved these, and a library that is written for it does not import without them."""
    name = "triton.language.extra.cann"
    libdevice = sys.modules[f"{name}.libdevice"] = importlib.import_module(
        "triton.language.extra.ascend.libdevice"
    )
    members = {key: getattr(tl, key) for key in _EXTENSIONS if hasattr(tl, key)}
    extension = module(f"{name}.extension", members, needs="a later triton-ascend than 3.2.0")
    tl.extra.cann = module(name, {"libdevice": libdevice, "extension": extension})
