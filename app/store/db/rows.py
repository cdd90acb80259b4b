"""Core terms to column values and back. Reading never asks the catalogue, so a plugin's rows still list."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache
from typing import Any

from sqlalchemy import RowMapping

from ...core.config import Config
from ...core.results import TIMES, Champion, Measurement, Rejection, Source, Trial, Verdict, method_of
from ...core.target import Target, Toolchain
from ...core.values import spell
from ...core.workload import Workload
from .columns import storable

_PLAIN_RESULTS = (*TIMES, "min_bytes", "method")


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
        **{name: getattr(champion, name) for name in _PLAIN_RESULTS},
        "config": dict(champion.config),
        "default_config": dict(champion.default_config),
        "samples_us": dict(champion.samples_us),
        "verdict": _verdict_json(champion.verdict),
        "pipe_utilisation": None if pipes is None else dict(pipes),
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


def read_workload(row: Mapping[Any, Any]) -> Workload:
    attrs = tuple(sorted(row["attrs"].items()))
    return Workload(row["op"], row["dtype"], row["row_count"], row["width"], attrs)


def read_target(row: Mapping[Any, Any]) -> Target:
    return Target(row["chip"], Toolchain(row["triton"], row["cann"], row["compiler"]), row["kernel_hash"])


@lru_cache(maxsize=1024)
def read_target_key(key: str) -> Target:
    chip, triton, cann, compiler, kernel_hash = json.loads(key)
    return Target(chip, Toolchain(triton, cann, compiler), kernel_hash)


def read_champion(row: Mapping[Any, Any]) -> Champion:
    return Champion(
        workload=read_workload(row),
        target=read_target(row),
        source=row["source"],
        config=Config(row["config"]),
        default_config=Config(row["default_config"]),
        samples_us={name: tuple(samples) for name, samples in row["samples_us"].items()},
        verdict=_read_verdict(row["verdict"]),
        pipe_utilisation=row["pipe_utilisation"],
        **{name: row[name] for name in _PLAIN_RESULTS},
    )


def read_trial(row: RowMapping) -> Trial:
    rejection = Rejection(row["cause"], row["detail"]) if row["cause"] else None
    measurement = Measurement(tuple(row["samples_us"]), rejection)
    return Trial(Config(row["config"]), _read_verdict(row["verdict"]), measurement, row["phase"])


def read_outcome(fields: dict[str, Any] | None) -> dict[str, Any] | None:
    """A job's or a step's result. One that was stored before there were methods gets its own."""
    if fields and "source" in fields:
        return {**fields, "method": method_of(fields["source"], fields.get("method"))}
    return fields


def _verdict_json(verdict: Verdict) -> dict[str, Any]:
    fields = asdict(verdict)
    if verdict.rejection:
        fields["rejection"]["detail"] = storable(verdict.rejection.detail)
    return fields


def _read_verdict(fields: dict[str, Any]) -> Verdict:
    rejection = fields["rejection"]
    return Verdict(**{**fields, "rejection": rejection and Rejection(**rejection)})
