"""The REST client of the commands that talk to a running server."""

import json
import os
from collections.abc import Mapping
from http.client import HTTPException
from typing import Annotated, Any
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

import typer

from ..core.errors import HostError, InputError

DEFAULT_URL = "http://127.0.0.1:8000"
TIMEOUT_SECONDS = 60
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
        """The reply's JSON, or None if it is empty. In `query`, None is left out and a list is repeated."""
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
                return json.loads(reply.read() or "null")
        except HTTPError as refusal:
            with refusal:
                raise self._explained(refusal) from None
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            raise HostError(
                f"no answer from {self.url} ({cause}); start `tiletune serve`, or name the server with --url"
            ) from None
        except ValueError:
            raise HostError(f"{self.url} did not answer in JSON; is it a tiletune server?") from None

    def _explained(self, refusal: HTTPError) -> InputError | HostError:
        try:
            detail = str(json.load(refusal)["detail"])
        except (ValueError, TypeError, KeyError, OSError, HTTPException):
            moved = f", pointing to {refusal.headers['Location']}" if "Location" in refusal.headers else ""
            return HostError(f"{self.url} answered {refusal.code} {refusal.reason}{moved}")
        if refusal.code in _CALLERS_FAULT:
            return InputError(detail)
        return HostError(f"{self.url} answered {refusal.code}: {detail}")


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
