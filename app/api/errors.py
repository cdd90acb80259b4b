"""Every error reply is `{"detail": MESSAGE}`, or a page for a browser that reached no route."""

import logging
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from ..core.errors import HostError, InputError, quoted
from ..jobs.schema import NoQueue
from ..store.db.queries import NotFound
from .dashboard import PAGES
from .dashboard.rendering import error_page

_log = logging.getLogger(__name__)
_MEANINGS = {
    401: "The token is missing or wrong.",
    403: "The token does not allow this, or the request came by another name or from another origin.",
    404: "There is no such item.",
    408: "The body took too long to arrive.",
    413: "The body is too large.",
    414: "The URL is too long.",
    415: "The body is not declared as JSON.",
    422: "The request is wrong; `detail` names the cause.",
    503: "The database cannot be used, or the server is busy; `detail` names the cause.",
}
_PROBLEMS_SHOWN = 5


class ErrorReply(BaseModel):
    detail: str


def error_replies(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for the OpenAPI description."""
    return {status: {"model": ErrorReply, "description": _MEANINGS[status]} for status in statuses}


def refusal(request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    if not _is_browser(request):
        return JSONResponse({"detail": detail}, status, headers)
    page = error_page(status, detail)
    page.headers.update(headers or {})
    return page


def _is_browser(request: Request) -> bool:
    """Some HTTP libraries accept `text/html` by default, so under `/v1` it takes a browser's own list."""
    wanted = "application/xhtml+xml" if request.scope["path"].startswith("/v1/") else "text/html"
    return request.method == "GET" and wanted in request.headers.get("accept", "")


def answer_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        if "route" in request.scope or error.status_code != 404 or not _is_browser(request):
            return await http_exception_handler(request, error)
        path = request.scope["path"]
        nearest = ["/docs"] if path.startswith("/v1") else get_close_matches(path[:80].lower(), PAGES, n=1)
        return error_page(404, f"There is no page at {quoted(path)}.", nearest=next(iter(nearest), None))

    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> JSONResponse:
        status = 404 if isinstance(error, NotFound) else 409 if isinstance(error, NoQueue) else 422
        return JSONResponse({"detail": str(error)}, status)

    @app.exception_handler(RequestValidationError)
    async def bad_parameters(_: Request, error: RequestValidationError) -> JSONResponse:
        problems = (
            f"{quoted('.'.join(map(str, problem['loc'][1:] or problem['loc'])))}: {problem['msg']}"
            for problem in error.errors()[:_PROBLEMS_SHOWN]
        )
        return JSONResponse({"detail": "; ".join(problems)}, 422)

    @app.exception_handler(HostError)
    async def unavailable(_: Request, error: HostError) -> JSONResponse:
        _log.error("%s", error)
        return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "5"})

    @app.exception_handler(Exception)
    async def own_fault(request: Request, error: Exception) -> Response:
        return refusal(request, 500, "the server failed; its log has the cause")
