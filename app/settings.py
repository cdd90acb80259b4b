"""Settings of the service and the store, each read from `TILETUNE_` and its name in capitals."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict

from .core.errors import InputError


def _token(value: object) -> object:
    """A token read from a file often ends in a line break, which no header could carry."""
    if not isinstance(value, str):
        return value
    if not re.fullmatch(r"[ -~]*", value.strip()):
        raise PydanticCustomError("token", "must be one line of printable ASCII")
    return value.strip() or None


def _webhook(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(
        r"(https?://([\w.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?([/?][!-~]*)?)?",
        value.strip(),
        re.ASCII | re.IGNORECASE,
    ):
        raise PydanticCustomError(
            "url", "must be an http:// or https:// URL, with no password before the host"
        )
    return value.strip() or None


Token = Annotated[SecretStr | None, BeforeValidator(_token)]
_AnyCase = BeforeValidator(lambda text: str(text).strip().lower())


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TILETUNE_", env_ignore_empty=True, frozen=True)

    database_url: str = Field(default="sqlite:///tiletune.db", repr=False)
    database_lock_seconds: float = Field(default=30, ge=0.01, le=3600)
    """How long a write waits for another process's."""
    admin_token: Token = None
    client_token: Token = None
    open_reads: bool = False
    """Lets a server with only the admin token be read from other hosts without one."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _AnyCase] = "info"
    log_format: Annotated[Literal["auto", "json", "text"], _AnyCase] = "auto"
    """`auto` is text on a terminal and JSON elsewhere."""
    worker_lost_seconds: float = Field(default=60, ge=1, le=3600)
    """How long a worker may be silent before its job is given to another."""
    job_attempts: int = Field(default=3, ge=1, le=20)
    job_retry_seconds: float = Field(default=30, ge=0, le=3600)
    device_retry_seconds: float = Field(default=600, ge=0.1, le=10**6)
    """How often a device that is set aside is tried again."""
    expiry_days: float = Field(default=30, ge=0, le=36_500)
    """How long a toolchain or a kernel source may be out of use before its champions expire."""
    nightly_cron: str = ""
    nightly_budget_seconds: float = Field(default=7200, gt=0, le=10**8)
    nightly_step_seconds: float = Field(default=900, gt=0, le=10**8)
    """The most that one workload may take of a night's budget."""
    nightly_trials: int = Field(default=30, ge=1)
    nightly_suites: str = ""
    """Separated by commas."""
    nightly_webhook: Annotated[SecretStr | None, BeforeValidator(_webhook)] = None


def load_settings() -> Settings:
    """The environment's settings. An error names the variable but not its value, which may be a secret."""
    try:
        return Settings()
    except ValidationError as error:
        problems = (f"TILETUNE_{str(item['loc'][0]).upper()}: {item['msg']}" for item in error.errors())
        raise InputError("; ".join(problems)) from None
