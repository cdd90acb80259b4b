"""How the commands call a running server's REST API."""

import json
import os
import re
from contextlib import suppress
from typing import Annotated, Any, NoReturn
from urllib.parse import urlencode

import typer

from ..core import client
from ..core.addresses import DEFAULT_URL, server_url
from ..core.errors import HostError, InputError

SILENCE_SECONDS = 60
MAX_REPLY_BYTES = 16 << 20
_CALLERS_FAULT = (400, 404, 409, 413, 414, 422)

Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help=f"The server. Default: TILETUNE_URL, or {DEFAULT_URL}."),
]


def chosen_url(flag: str | None, only_shown: bool = False) -> str:
    text = flag or os.environ.get("TILETUNE_URL") or DEFAULT_URL
    if only_shown:  # A password is then no reason to stop, but it must not be printed.
        text = re.sub("(^|(?<=://))[^/]*@", "", text)
    return server_url(text, "the server's URL (--url or TILETUNE_URL)")


class Client:
    """Raises `InputError` where the server says the request is wrong, and `HostError` for other failures.

    Sends TILETUNE_ADMIN_TOKEN, or else TILETUNE_CLIENT_TOKEN. Other users could read a token in a flag.
    """

    def __init__(self, url: str | None = None) -> None:
        from ..settings import load_settings

        self.url = chosen_url(url)
        settings = load_settings()
        secret = settings.admin_token or settings.client_token
        token = secret.get_secret_value() if secret else None
        self._client = client.Client(self.url, token, SILENCE_SECONDS, MAX_REPLY_BYTES)

    def get(self, path: str, **query: object) -> Any:
        """The reply's JSON object. In `query`, None is left out and a list is repeated."""
        given = {name: value for name, value in query.items() if value is not None}
        return self._call("GET", f"{path}?{urlencode(given, doseq=True, errors='replace')}".removesuffix("?"))

    def post(self, path: str, body: object = None) -> Any:
        return self._call("POST", path, body)

    def _call(self, method: str, path: str, body: object = None) -> Any:
        try:
            reply = self._client.send(method, path, body)
        except client.NoAnswer as error:
            raise HostError(
                f"no answer from {self.url} ({error}); start `tiletune serve`, or name the server with --url"
            ) from None
        except HostError as error:
            raise HostError(f"{self.url}: {error}") from None
        if reply.status // 100 != 2:
            raise self._explained(reply)
        return self._parsed(reply)

    def _parsed(self, reply: client.Reply) -> Any:
        problem = "did not answer in JSON"
        with suppress(ValueError, RecursionError):
            if isinstance(document := json.loads(reply.body or "{}", object_hook=_Fields), dict):
                return document
            problem = "did not answer with a JSON object"
        raise HostError(f"{self.url} {problem}; is it a tiletune server?")

    def _explained(self, refusal: client.Reply) -> InputError | HostError:
        try:
            detail = str(self._parsed(refusal)["detail"])
        except HostError:
            moved = f", pointing to {refusal.headers['Location']}" if "Location" in refusal.headers else ""
            return HostError(f"{self.url} answered {refusal.status} {refusal.reason}{moved}")
        if (refusal.status, detail) == (404, "Not Found"):
            return InputError(f"{self.url} has no route for this command; is it a tiletune server?")
        if refusal.status in _CALLERS_FAULT:
            return InputError(detail)
        return HostError(f"{self.url} answered {refusal.status}: {detail}")


class _Fields(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise HostError(f"the server's reply has no {name!r}; is it a tiletune server?")
