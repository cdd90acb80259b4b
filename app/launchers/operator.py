"""A decorated function as the tuner sees any operator."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import torch

from ..compiler.screen import compiler_for
from ..core.catalogue import find_spec
from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import InputError
from ..core.values import DTYPE_BYTES
from ..core.workload import Workload
from ..kernels.launch import Launch
from ..kernels.operator import Operator
from ..kernels.tensors import Tensors, TensorSpec
from ..operators.plan import Plan
from ..operators.request import KernelRequest
from . import loading, planning

_REMEMBERED = 64
_log = logging.getLogger(__name__)


def is_decorated(workload: Workload) -> bool:
    return find_spec(workload.op).decorated is not None


@dataclass(frozen=True, kw_only=True)
class _Recorded(Launch):
    """It can be compiled and told from others. Only its launcher can run it."""

    request: KernelRequest

    @property
    def name(self) -> str:
        return self.request.name


@dataclass
class _Known:
    survey: planning.CallSpace
    launches: dict[Config, list[KernelRequest] | str] = field(default_factory=dict)


class DecoratedOperator(Operator):
    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        """The one tensor that the workload tells of, which is enough for limits of time and memory."""
        return {
            "rows": TensorSpec(workload.shape, workload.dtype if workload.dtype in DTYPE_BYTES else "int8")
        }

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return self.inputs(workload)

    def min_bytes(self, workload: Workload) -> int:
        """Nothing tells what else the function must read or write."""
        return self.inputs(workload)["rows"].nbytes

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        raise NotImplementedError("a decorated function is checked by `custom.checking`")

    def default(self, workload: Workload, chip: Chip) -> Config:
        """The user's own, which may not fit."""
        return _known(workload, chip).survey.default

    def space(self, workload: Workload, chip: Chip) -> list[Config]:
        survey = _known(workload, chip).survey
        configs = list(dict.fromkeys([survey.default, *survey.candidates]))
        _record(workload, chip, configs)
        return configs

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        _record(workload, chip, [config])
        requests = _known(workload, chip).launches[config]
        if isinstance(requests, str):
            raise InputError(requests)
        return [
            _Recorded(None, one.grid, {"launch": _launch_key(one, chip)}, request=one) for one in requests
        ]

    def plan(self, workload: Workload, config: Config, chip: Chip) -> Plan:
        return Plan({}, {}, {}, tuple(self.launches(workload, config, chip)), {})

    def row_counts(self, workload: Workload, chip: Chip) -> list[int] | None:
        return planning.ask(chip, loading.row_counts, workload)


@lru_cache(_REMEMBERED)
def _known_for(workload: Workload, chip: Chip, _definition: object) -> _Known:
    return _Known(planning.ask(chip, planning.space_of, workload))


def _known(workload: Workload, chip: Chip) -> _Known:
    return _known_for(workload, chip, find_spec(workload.op).decorated)


def _record(workload: Workload, chip: Chip, configs: Sequence[Config]) -> None:
    launches = _known(workload, chip).launches
    if missing := [config for config in configs if config not in launches]:
        found = planning.ask(chip, planning.record, workload, missing, planning.device_for(chip))
        launches.update(zip(missing, found, strict=True))
        requests = (request for one in found if not isinstance(one, str) for request in one)
        kernels = frozenset(name for one in requests for _, name in one.functions)
        _warn_of_unhashed(workload.op, kernels - _known(workload, chip).survey.hashed_kernels)


@lru_cache(_REMEMBERED)
def _warn_of_unhashed(op: str, missed: frozenset[str]) -> None:
    if missed:
        _log.warning(
            "The source of %s does not name %s, so an edit there will not make its champions stale",
            op,
            ", ".join(sorted(missed)),
        )


def _launch_key(request: KernelRequest, chip: Chip) -> str:
    request = compiler_for(chip).without_inert_options(request)
    return repr((request.specialisation(), request.axes, list(request.arguments.values())))
