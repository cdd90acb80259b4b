"""From a template to a reply, and from a failure to a page that explains it."""

import logging
from collections.abc import Callable, Coroutine
from functools import cache
from pathlib import Path
from typing import Any, get_args
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...core.errors import HostError, InputError
from ...core.results import Method, Source, is_estimate, timed_by
from ...core.values import spell
from ...store.db.queries import NotFound
from . import figures
from .assets import asset_path

_log = logging.getLogger(__name__)

# Plotly writes its own styles into the page, and draws a heat map as a data: image.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}
_HEADINGS = {404: "Not found", 422: "This address cannot be used", 503: "The database cannot be used"}


def link(path: str, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"{path}?{query}" if query else path


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("microseconds", "factor", "percent", "duration", "ago", "utc"):
        environment.filters[name] = getattr(figures, name)
    environment.filters.update(number=figures.count, spell=spell)
    environment.tests["estimate"] = is_estimate
    environment.globals.update(
        asset=asset_path,
        link=link,
        speedup=figures.speedup,
        timed_by=timed_by,
        sources=get_args(Source),
        methods=get_args(Method),
    )
    environment.globals["ui"] = environment.get_template("parts.html").module
    return environment


def render(template: str, status: int = 200, /, **context: object) -> HTMLResponse:
    return HTMLResponse(_environment().get_template(template).render(context), status, HEADERS)


class PageRoute(APIRoute):
    """A person is reading, so a failure is a page and not JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def explaining(request: Request) -> Response:
            try:
                return await handle(request)
            except InputError as error:
                status, message = 404 if isinstance(error, NotFound) else 422, str(error)
            except RequestValidationError:
                status, message = 404, "there is no page at this address"
            except HostError as error:
                _log.error("%s", error)
                status, message = 503, str(error)
            retry = request.scope["path"] if status == 422 else "/"
            return render("error.html", status, heading=_HEADINGS[status], message=message, retry=retry)

        return explaining
