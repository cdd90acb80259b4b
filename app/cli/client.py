"""The REST client of the commands that talk to a running server."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from typing import Annotated, Any, NoReturn
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

import typer

from ..core.errors import HostError, InputError

DEFAULT_URL = "http://127.0.0.1:8000"
TIMEOUT_SECONDS = 60
MAX_REPLY_BYTES = 16 << 20
_CALLERS_FAULT = (400, 404, 409, 413, 414, 422)

Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help=f"The server. Default: TILETUNE_URL, or {DEFAULT_URL}."),
]


class Client:
    """Raises `InputError` where the server says the request is wrong, and `HostError` for other failures.

    Sends TILETUNE_ADMIN_TOKEN, or else TILETUNE_CLIENT_TOKEN. Other users could read a token in a flag.
    """

    def __init__(self, url: str | None = None) -> None:
        from ..settings import load_settings

        self.url = _base_url(url or os.environ.get("TILETUNE_URL") or DEFAULT_URL)
        settings = load_settings()
        self._token = settings.admin_token or settings.client_token
        # A proxy would take a loopback address for its own.
        local = urlsplit(self.url).hostname in ("localhost", "127.0.0.1", "::1")
        self._opener = build_opener(ProxyHandler({} if local else None), _NoRedirects)

    def get(self, path: str, **query: object) -> Any:
        return self.request("GET", path, query=query)

    def post(self, path: str, body: object = None) -> Any:
        return self.request("POST", path, body)

    def delete(self, path: str) -> Any:
        return self.request("DELETE", path)

    def request(
        self, method: str, path: str, body: object = None, query: Mapping[str, object] | None = None
    ) -> Any:
        """The reply's JSON object. In `query`, None is left out and a list is repeated."""
        given = {name: value for name, value in (query or {}).items() if value is not None}
        address = f"{self.url}{path}?{urlencode(given, doseq=True, errors='replace')}".removesuffix("?")
        request = Request(address, method=method)
        if body is not None:
            request.data = json.dumps(body).encode()
            request.add_header("Content-Type", "application/json")
        if self._token:
            request.add_header("Authorization", f"Bearer {self._token.get_secret_value()}")
        try:
            with self._opener.open(request, timeout=TIMEOUT_SECONDS) as reply:
                return self._parsed(reply)
        except HTTPError as refusal:
            with refusal:
                raise self._explained(refusal) from None
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            raise HostError(
                f"no answer from {self.url} ({cause}); start `tiletune serve`, or name the server with --url"
            ) from None

    def _parsed(self, reply: HTTPResponse | HTTPError) -> Any:
        body = reply.read(MAX_REPLY_BYTES + 1)
        if len(body) > MAX_REPLY_BYTES:
            problem = f"answered with more than {MAX_REPLY_BYTES >> 20} MiB"
        else:
            problem = "did not answer in JSON"
            with suppress(ValueError, RecursionError):
                if isinstance(document := json.loads(body or "{}", object_hook=_Fields), dict):
                    return document
                problem = "did not answer with a JSON object"
        raise HostError(f"{self.url} {problem}; is it a tiletune server?")

    def _explained(self, refusal: HTTPError) -> InputError | HostError:
        try:
            detail = str(self._parsed(refusal)["detail"])
        except (HostError, KeyError, OSError, HTTPException):
            moved = f", pointing to {refusal.headers['Location']}" if "Location" in refusal.headers else ""
            return HostError(f"{self.url} answered {refusal.code} {refusal.reason}{moved}")
        if refusal.code in _CALLERS_FAULT:
            return InputError(detail)
        return HostError(f"{self.url} answered {refusal.code}: {detail}")


class _Fields(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise HostError(f"the server's reply has no {name!r}; is it a tiletune server of this release?")


class _NoRedirects(HTTPRedirectHandler):
    """urllib would take the token along to the new address, and turn a POST into a GET."""

    def redirect_request(self, *_: object) -> None:
        return None


def _base_url(text: str) -> str:
    """No error repeats the text, which may hold a password."""
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment or " " in text or not text.isascii():
        raise InputError(f"the server's URL (--url or TILETUNE_URL) must look like {DEFAULT_URL}")
    if "@" in parts.netloc:
        raise InputError(
            "the server's URL holds a password; set TILETUNE_ADMIN_TOKEN or TILETUNE_CLIENT_TOKEN"
        )
    return parts.geturl().rstrip("/")
