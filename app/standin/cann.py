"""The Python modules of CANN that kernel libraries import."""

from . import chip
from .device import NoStandIn, module


def install() -> None:
    # Libraries size their tiles by this answer.
    platform = {"get_soc_spec": _soc_spec, "set_current_compile_soc_info": lambda *_, **__: None}
    common = module("tbe.common", {"platform": module("tbe.common.platform", platform)})
    module("tbe", {"common": common})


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
