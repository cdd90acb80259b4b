"""Structured logs on standard error, for the server and the workers.

Log with the standard library, and put what a machine should read in `extra`:

    log.info("job finished", extra={"job": 7, "seconds": 12.5})
"""

import json
import logging
import sys
from collections.abc import Collection
from datetime import UTC, datetime

from .settings import Settings

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_HANDLER = "tiletune"


class EventFormatter(logging.Formatter):
    """One line per event, whatever its values hold, and never a secret."""

    def __init__(self, as_json: bool, secrets: Collection[str] = ()) -> None:
        super().__init__()
        self._as_json = as_json
        self._secrets = sorted(secrets, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), self._plain(record.getMessage())
        fields = {name: self._plain(value) for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            fields["exception"] = self._plain(self.formatException(record.exc_info))
        if self._as_json:
            return json.dumps(
                {"time": time, "level": level, "logger": record.name, "event": message} | fields
            )
        pairs = (f"{name}={json.dumps(value)}" for name, value in fields.items())
        return " ".join([time, level, json.dumps(message)[1:-1], *pairs])

    def _plain(self, value: object) -> object:
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, dict):
            return {str(name): self._plain(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(item) for item in value]
        text = str(value)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def configure_logging(settings: Settings) -> None:
    """For a long-running command. The level is tiletune's own; libraries report warnings and worse."""
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())
    tokens = [token.get_secret_value() for token in (settings.admin_token, settings.client_token) if token]
    handler = logging.StreamHandler()
    handler.set_name(_HANDLER)
    handler.setFormatter(EventFormatter(as_json, tokens))
    root = logging.getLogger()
    root.handlers = [*(other for other in root.handlers if other.name != _HANDLER), handler]
    logging.getLogger("tiletune").setLevel(settings.log_level.upper())
