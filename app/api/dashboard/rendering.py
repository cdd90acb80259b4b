"""From a template to a reply, and from a failure to a page that explains it."""

import logging
import re
import shlex
from collections.abc import Callable, Coroutine
from functools import cache
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from ...core.errors import HostError, InputError
from ...core.results import Method, Source, is_estimate, timed_by
from ...core.target import Target, Toolchain
from ...core.values import spell
from ...core.workload import MAX_ROWS, Workload
from ...store.db.queries import NotFound
from . import figures
from .assets import asset_path, asset_text
from .findings import has_tiles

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
_HEADINGS = {
    401: "This server needs a token",
    403: "This request is not allowed",
    404: "Not found",
    500: "The server failed",
    503: "The database cannot be used",
}
_TIME_UNITS = (("h", 3.6e9), ("min", 6e7), ("s", 1e6), ("ms", 1e3))


def link(path: str, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"{path}?{query}" if query else path


def operator_path(op: str) -> str:
    return f"/operators/{quote(op, safe='')}"


def curve_link(op: str, dtype: str, width: int, attrs: str, target: Target, source: Source) -> str:
    where = {
        "chip": target.chip,
        "source": source,
        "toolchain": target.toolchain,
        "kernel": target.kernel_hash,
    }
    return link(operator_path(op), width=width, dtype=dtype, attrs=attrs, **where)


def operator_link(workload: Workload, target: Target, source: Source) -> str:
    """To the page with all of the workload's row counts."""
    return curve_link(workload.op, workload.dtype, workload.width, spell(workload.attrs), target, source)


def command(request: Request, arguments: str) -> str:
    """A command line that reaches this server."""
    return f"tiletune {arguments} --url {shlex.quote(str(request.base_url).rstrip('/'))}"


def _device_time(time_us: float) -> str:
    unit, length = next((one for one in _TIME_UNITS if abs(time_us) >= one[1]), ("\N{MICRO SIGN}s", 1))
    return f"{time_us / length:,.1f} {unit}"


def _with_code(text: str) -> Markup:
    """Messages and descriptions put names in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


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
    environment.filters.update(
        number=figures.count,
        spell=spell,
        device_time=_device_time,
        with_code=_with_code,
        shell_word=shlex.quote,
    )
    environment.tests.update(estimate=is_estimate, tiled=has_tiles)
    environment.globals.update(
        asset=asset_path,
        asset_text=asset_text,
        link=link,
        operator_link=operator_link,
        operator_path=operator_path,
        toolchain_of=Toolchain,
        speedup=figures.speedup,
        timed_by=timed_by,
        MAX_ROWS=MAX_ROWS,
        sources=get_args(Source),
        methods=get_args(Method),
    )
    for name, macros in {"ui": "parts", "pool": "pool", "production": "production"}.items():
        environment.globals[name] = environment.get_template(f"{macros}.html").module
    return environment


def render(template: str, status: int = 200, /, **context: object) -> HTMLResponse:
    return HTMLResponse(_environment().get_template(template).render(context), status, HEADERS)


def error_page(status: int, message: str, **advice: object) -> HTMLResponse:
    heading = _HEADINGS.get(status, "This address cannot be used")
    return render("error.html", status, status_code=status, heading=heading, message=message, **advice)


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
            return error_page(status, message, retry=quote(request.scope["path"]) if status == 422 else "/")

        return explaining
