"""Which release of Triton is installed, among those whose internals tiletune knows. It imports no Triton."""

from collections.abc import Mapping
from enum import Enum
from functools import cache

from .errors import HostError
from .target import package_version, release
from .values import Value

FOLD_GRID = "TRITON_ALL_BLOCKS_PARALLEL"
KNOWN_RELEASE_FIX = "Upgrade tiletune, or install triton-ascend 3.2 or 3.6"


class Release(Enum):
    ASCEND_3_2 = "triton-ascend", (3, 2)
    ASCEND_3_6 = "triton-ascend", (3, 6)
    UPSTREAM_3_6 = "triton", (3, 6)


@cache
def installed() -> Release | None:
    """From 3.2.1, triton-ascend is installed over upstream Triton, so it counts where there are both."""
    name = "triton-ascend" if package_version("triton-ascend") else "triton"
    found = name, release(package_version(name) or "")[:2]
    return next((one for one in Release if one.value == found), None)


def ascend_release() -> Release:
    """For code that needs triton-ascend's internals."""
    version = package_version("triton-ascend")
    if version is None:
        raise HostError("compiling for Ascend needs triton-ascend: install tiletune's `offline` extra")
    if known := installed():
        return known
    raise HostError(
        f"tiletune does not know triton-ascend {version}, so it can neither check nor tune kernels here. "
        + KNOWN_RELEASE_FIX
    )


def offline_compiler() -> str | None:
    """What compiles for Ascend where CANN does not, as a toolchain names it. None if it is not installed."""
    if installed() is Release.ASCEND_3_6:
        return "bundled bishengir-compile"
    packaged = package_version("ascendnpu-ir")
    return packaged and f"ascendnpu-ir {packaged}"


def folds_grids(environment: Mapping[str, str]) -> bool:
    """As triton-ascend 3.2 reads it."""
    return environment.get(FOLD_GRID, "").lower() in ("1", "true")


def without_batching(options: Mapping[str, Value]) -> dict[str, Value]:
    """Launch options for triton-ascend 3.6, which by default merges programs or not, by what ran before."""
    if options.get("block_batching_factor", "auto") == "auto":
        return {**options, "block_batching_factor": 1}
    return dict(options)
