"""Counts, times and logs every request, the refused ones too."""

import logging
from functools import cache
from time import perf_counter

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .security import READ_METHODS

_log = logging.getLogger("tiletune.api.requests")
_METHODS = READ_METHODS | {"POST", "PUT", "PATCH", "DELETE"}
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 5)
_PATH_LOGGED = 2000


class Observer:
    """No label takes its value from a request, and no log line holds a header, a query or a body."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        labels = ("method", "route")
        requests = Counter("tiletune_http_requests", "Requests.", (*labels, "status"), registry=registry)
        seconds = Histogram(
            "tiletune_http_request_seconds", "Time to answer.", labels, registry=registry, buckets=_BUCKETS
        )
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start = perf_counter()
        status = 499  # As nginx reports a client that left before the reply.

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting_status)
        except Exception:
            status = 500
            raise
        finally:
            self._record(scope, status, perf_counter() - start)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = getattr(scope.get("route"), "path", "none")
        self._requests(method, route, status).inc()
        self._seconds(method, route).observe(seconds)
        level = _level(method, scope["path"], status)
        if _log.isEnabledFor(level):
            path = scope["path"] if len(scope["path"]) <= _PATH_LOGGED else "(too long)"
            client = scope["client"][0] if scope.get("client") else None
            fields = {"method": method, "path": path, "status": status, "ms": round(seconds * 1000, 1)}
            _log.log(level, "request", extra={**fields, "client": client})


def _level(method: str, path: str, status: int) -> int:
    """A fleet polls and posts demand all day, which would bury the lines that matter."""
    if status == 503 and path == "/v1/demand":
        return logging.DEBUG  # Its cause has a line of its own.
    if status >= 500:
        return logging.ERROR
    if status >= 400 and status != 404:
        return logging.WARNING
    return logging.DEBUG if method in READ_METHODS or path == "/v1/demand" else logging.INFO
