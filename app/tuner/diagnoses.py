"""What the estimate says of the configs that were timed."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from ..backends.base import Backend
from ..core.config import Config
from ..core.diagnosis import SlowestLaunch
from ..core.results import Champion
from ..core.workload import Workload

_log = logging.getLogger(__name__)


def diagnoses(
    backend: Backend, workload: Workload, configs: Mapping[str, Config]
) -> dict[str, SlowestLaunch]:
    """By name, for those that have one. They have compiled before, so this takes no time to speak of."""
    distinct = list(dict.fromkeys(configs.values()))
    try:
        found = dict(zip(distinct, backend.diagnose(workload, distinct), strict=True))
    except Exception as error:
        # Times that a device took are not lost for want of an explanation.
        _log.warning("There is no diagnosis of %s: %s: %s", workload, type(error).__name__, error)
        return {}
    return {name: launch for name, config in configs.items() if (launch := found[config])}


def diagnosed(champion: Champion, backend: Backend) -> Champion:
    configs = {"champion": champion.config}
    if champion.default_time_us is not None:
        configs["default"] = champion.default_config
    return replace(champion, diagnoses=diagnoses(backend, champion.workload, configs))
