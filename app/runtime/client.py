"""Requests to the service, bounded in time and size."""

import gzip
import io
import json
import time
from dataclasses import dataclass
from http.client import HTTPException, HTTPResponse
from urllib.parse import urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

from ..core.errors import HostError, InputError, quoted
from ..core.snapshot import MAX_BYTES

SILENCE_SECONDS = 30.0
TRANSFER_SECONDS = 120.0
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    etag: str | None

    def refusal(self) -> HostError:
        if self.status in (401, 403):
            return HostError(f"HTTP {self.status}; TILETUNE_CLIENT_TOKEN is missing or wrong")
        if self.status // 100 == 3:
            return HostError(f"HTTP {self.status}; redirects are not followed, so give the final address")
        return HostError(f"HTTP {self.status}: {quoted(self.body[:200].decode(errors='replace'))}")


class Client:
    def __init__(self, url: str, token: str | None) -> None:
        """Errors quote neither argument, since each may hold a secret."""
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
            raise InputError("TILETUNE_URL must be the service's address, such as http://tuner:8000")
        if "@" in parts.netloc:
            raise InputError("TILETUNE_URL takes no user or password; set TILETUNE_CLIENT_TOKEN")
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("TILETUNE_CLIENT_TOKEN must be printable ASCII")
        self.url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        # With no redirect handler, the token goes to this host alone.
        self._opener = OpenerDirector()
        for handler in (ProxyHandler(), HTTPHandler(), HTTPSHandler()):
            self._opener.add_handler(handler)

    def get(self, path: str, etag: str | None) -> Reply:
        return self._send(path, None, {"Accept-Encoding": "gzip"} | ({"If-None-Match": etag} if etag else {}))

    def post(self, path: str, document: object) -> Reply:
        return self._send(path, json.dumps(document).encode(), {"Content-Type": "application/json"})

    def _send(self, path: str, body: bytes | None, headers: dict[str, str]) -> Reply:
        request = Request(self.url + path, body, self._headers | headers)
        try:
            with self._opener.open(request, timeout=SILENCE_SECONDS) as response:
                etag = response.headers.get("ETag", "")
                return Reply(response.status, _read(response), etag if etag.isprintable() else None)
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise HostError(str(cause) if isinstance(cause, OSError) else quoted(cause)) from None


def _read(response: HTTPResponse) -> bytes:
    give_up = time.monotonic() + TRANSFER_SECONDS
    received = io.BytesIO()
    while received.tell() <= MAX_BYTES and (chunk := response.read1(_CHUNK_BYTES)):
        received.write(chunk)
        if time.monotonic() > give_up:
            raise HostError(f"the reply took more than {TRANSFER_SECONDS:g} s")
    body = received.getvalue()
    if body and len(body) <= MAX_BYTES and response.headers.get("Content-Encoding") == "gzip":
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BYTES + 1)
    if len(body) > MAX_BYTES:
        raise HostError(f"the reply is larger than {MAX_BYTES >> 20} MiB")
    return body
