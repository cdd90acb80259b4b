"""The HTTP client of models, commands and webhooks. No error repeats a URL or a token."""

import copy
import gzip
import io
import json
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http.client import HTTPException, HTTPMessage, HTTPResponse, InvalidURL
from typing import Self
from urllib import request
from urllib.parse import urlsplit

from .addresses import leads_to_this_host
from .errors import HostError, InputError

TRANSFER_SECONDS = 120.0
LONGEST_RETRY_SECONDS = 3600.0
_CHUNK_BYTES = 1 << 20


class NoAnswer(HostError):
    """The connection failed or fell silent, so another try may work."""


class Silence(NoAnswer):
    """The time ran out. The server may still act on the request."""


@dataclass(frozen=True)
class Reply:
    status: int
    reason: str
    headers: HTTPMessage
    body: bytes

    @property
    def retry_after(self) -> float | None:
        """The seconds that the server asks to be left alone for."""
        text = self.headers.get("Retry-After", "").strip()
        try:
            seconds = (
                float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
            )
        except (ValueError, OverflowError):
            return None
        return min(seconds, LONGEST_RETRY_SECONDS) if seconds > 0 else None


class Client:
    """Of a tiletune server, at an address from `server_url`. A reply of any status is returned."""

    def __init__(self, url: str, token: str | None, silence_seconds: float, max_bytes: int) -> None:
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("TILETUNE_CLIENT_TOKEN must be printable ASCII")
        self.url = url
        self._token = token
        self._silence_seconds = silence_seconds
        self._max_bytes = max_bytes

    def with_silence(self, seconds: float) -> Self:
        other = copy.copy(self)
        other._silence_seconds = seconds
        return other

    def send(self, method: str, path: str, document: object = None, etag: str | None = None) -> Reply:
        headers = {"Accept-Encoding": "gzip"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        if etag:
            headers["If-None-Match"] = etag
        with exchange(method, self.url + path, document, headers, self._silence_seconds) as response:
            body = _read(response, self._max_bytes)
        if self._token and response.status >= 300:
            # Callers quote a refusal, and a gateway's error page may repeat the request's headers.
            body = body.replace(headers["Authorization"].encode(), b"Bearer ***")
        return Reply(response.status, response.reason, response.headers, body)


@contextmanager
def exchange(
    method: str, url: str, document: object, headers: Mapping[str, str], silence_seconds: float
) -> Iterator[HTTPResponse]:
    """Send `document` as JSON, unless it is None, and yield the response with its body unread."""
    body = None if document is None else json.dumps(document).encode()
    headers = {**headers, "Content-Type": "application/json"} if body else headers
    try:
        message = request.Request(url, body, dict(headers), method=method)
        with _opener(url).open(message, timeout=silence_seconds) as response:
            yield response
    except OSError as error:
        cause = getattr(error, "reason", None) or error
        raise (Silence if isinstance(cause, TimeoutError) else NoAnswer)(str(cause)) from None
    except (InvalidURL, ValueError):
        raise HostError("its URL, or that of the proxy, cannot be used") from None
    except HTTPException as error:
        # Its text is what the other side sent, which may be the request itself.
        raise NoAnswer(f"the reply is not HTTP ({type(error).__name__})") from None


def _opener(url: str) -> request.OpenerDirector:
    """Without urllib's redirect handler, which would take the token along and turn a POST into a GET."""
    # A proxy would take this host's address for its own.
    proxies = request.ProxyHandler({} if leads_to_this_host(urlsplit(url).hostname or "") else None)
    opener = request.OpenerDirector()
    for handler in (proxies, request.HTTPHandler(), request.HTTPSHandler(), request.UnknownHandler()):
        opener.add_handler(handler)
    return opener


def _read(response: HTTPResponse, max_bytes: int) -> bytes:
    give_up = time.monotonic() + TRANSFER_SECONDS
    received = io.BytesIO()
    while received.tell() <= max_bytes and (chunk := response.read1(_CHUNK_BYTES)):
        received.write(chunk)
        if time.monotonic() > give_up:
            raise NoAnswer(f"the reply took more than {TRANSFER_SECONDS:g} s")
    body = received.getvalue()
    if body and len(body) <= max_bytes and response.headers.get("Content-Encoding") == "gzip":
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(max_bytes + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise HostError("the reply is not valid gzip") from None
    if len(body) > max_bytes:
        raise HostError(f"the reply is larger than {max_bytes >> 20} MiB")
    return body
