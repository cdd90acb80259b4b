"""Settings of the service and the store, each read from `TILETUNE_` and its name in capitals."""

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from .core.errors import InputError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TILETUNE_", env_ignore_empty=True, frozen=True)

    database_url: str = Field(default="sqlite:///tiletune.db", repr=False)
    database_lock_seconds: float = Field(default=30, ge=0.01, le=3600)
    """How long a write waits for another process's."""


def load_settings() -> Settings:
    """The environment's settings. An error names the variable but not its value, which may be a secret."""
    try:
        return Settings()
    except ValidationError as error:
        problems = (f"TILETUNE_{str(item['loc'][0]).upper()}: {item['msg']}" for item in error.errors())
        raise InputError("; ".join(problems)) from None
