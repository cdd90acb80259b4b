"""Core terms to column values and back. Reading never asks the catalogue, so a plugin's rows still list."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from functools import lru_cache
from typing import Any, TypeVar

from ...core.config import Config
from ...core.diagnosis import SlowestLaunch
from ...core.results import TIMES, Champion, Measurement, Rejection, Source, Trial, Verdict
from ...core.target import Target, Toolchain
from ...core.values import spell
from ...core.workload import Workload
from .columns import storable

Item = TypeVar("Item")
Row = Mapping[Any, Any]


def family_key(workload: Workload) -> str:
    return f"{workload.op} {workload.dtype} Mx{workload.width} {spell(workload.attrs)}".rstrip()


def target_key(target: Target) -> str:
    tools = target.toolchain
    return json.dumps([target.chip, tools.triton, tools.cann, tools.compiler, target.kernel_hash])


def workload_values(workload: Workload) -> dict[str, Any]:
    return {
        "workload_key": workload.key,
        "op": workload.op,
        "dtype": workload.dtype,
        "row_count": workload.rows,
        "width": workload.width,
        "attrs": dict(workload.attrs),
    }


def subject_values(workload: Workload, target: Target, source: Source) -> dict[str, Any]:
    return {
        **workload_values(workload),
        **target.to_json(),
        "target_key": target_key(target),
        "source": source,
    }


def result_values(champion: Champion) -> dict[str, Any]:
    pipes = champion.pipe_utilisation
    return {
        **{name: getattr(champion, name) for name in (*TIMES, "min_bytes", "method", "min_rows", "max_rows")},
        "config": dict(champion.config),
        "default_config": dict(champion.default_config),
        "samples_us": dict(champion.samples_us),
        "verdict": _verdict_json(champion.verdict),
        "pipe_utilisation": None if pipes is None else dict(pipes),
        "diagnoses": {role: _diagnosis_json(one) for role, one in champion.diagnoses.items()} or None,
    }


def trial_values(trial: Trial) -> dict[str, Any]:
    rejection = trial.measurement.rejection
    return {
        "phase": trial.phase,
        "config": dict(trial.config),
        "time_us": trial.time_us,
        "samples_us": trial.measurement.samples_us,
        "cause": rejection and rejection.cause,
        "detail": rejection and rejection.detail,
        "verdict": _verdict_json(trial.verdict),
    }


def read_workload(row: Row) -> Workload:
    attrs = tuple(sorted(row["attrs"].items()))
    return Workload(row["op"], row["dtype"], row["row_count"], row["width"], attrs)


def read_target(row: Row) -> Target:
    return Target(row["chip"], Toolchain(row["triton"], row["cann"], row["compiler"]), row["kernel_hash"])


@lru_cache(maxsize=1024)
def read_target_key(key: str) -> Target:
    chip, triton, cann, compiler, kernel_hash = json.loads(key)
    return Target(chip, Toolchain(triton, cann, compiler), kernel_hash)


def read_champion(row: Row) -> Champion:
    samples_us = {name: tuple(samples) for name, samples in row["samples_us"].items()}
    default, verdict = Config(row["default_config"]), _read_verdict(row["verdict"])
    diagnoses = {role: SlowestLaunch.from_json(one) for role, one in (row["diagnoses"] or {}).items()}
    return from_row(
        Champion, row, default_config=default, samples_us=samples_us, verdict=verdict, diagnoses=diagnoses
    )


def read_trial(row: Row) -> Trial:
    rejection = Rejection(row["cause"], row["detail"]) if row["cause"] else None
    measurement = Measurement(tuple(row["samples_us"]), rejection)
    return Trial(Config(row["config"]), _read_verdict(row["verdict"]), measurement, row["phase"])


_COMPOSED: dict[str, Callable[[Row], object]] = {
    "workload": read_workload,
    "target": read_target,
    "config": lambda row: Config(row["config"]),
    "champion": read_champion,
    "trial": read_trial,
}


def from_row(kind: Callable[..., Item], row: Row, **given: object) -> Item:
    """The dataclass `kind`. A field that is neither given nor a core term is the column of its name."""
    for name in {one.name for one in fields(kind)} - given.keys():  # type: ignore[arg-type]
        given[name] = _COMPOSED[name](row) if name in _COMPOSED else row[name]
    return kind(**given)


def _diagnosis_json(launch: SlowestLaunch) -> dict[str, Any]:
    """A file's name need not be text."""
    return {key: storable(one) if isinstance(one, str) else one for key, one in launch.to_json().items()}


def _verdict_json(verdict: Verdict) -> dict[str, Any]:
    stored = asdict(verdict)
    if verdict.rejection:
        stored["rejection"]["detail"] = storable(verdict.rejection.detail)
    return stored


def _read_verdict(stored: dict[str, Any]) -> Verdict:
    rejection = stored["rejection"]
    return Verdict(**{**stored, "rejection": rejection and Rejection(**rejection)})
