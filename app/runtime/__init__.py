"""The dispatcher, which hands tuned configs to running models. Importing it loads no third-party package."""

from ..core.workload import Workload
from .choice import Choice, trace
from .dispatcher import Dispatcher
from .process import dispatcher_for, freeze, reset, unfreeze, use, warmup

__all__ = [
    "Choice",
    "Dispatcher",
    "Workload",
    "dispatcher_for",
    "freeze",
    "reset",
    "trace",
    "unfreeze",
    "use",
    "warmup",
]
