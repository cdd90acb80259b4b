"""For the routes that a whole fleet polls, where FastAPI's general handling costs more than the answer."""

from collections.abc import Callable, Coroutine
from typing import Any, get_origin, get_type_hints
from urllib.parse import unquote_plus

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError


class BusyRoute(APIRoute):
    """Calls an async endpoint of `request` and a `query` model directly. It must return a `Response`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        endpoint = self.endpoint
        if self.dependencies:
            raise TypeError(f"{self.path} has dependencies, which a BusyRoute would not run")
        model: type[BaseModel] = get_type_hints(endpoint)["query"]
        lists = {name for name, field in model.model_fields.items() if get_origin(field.annotation) is list}

        async def handle(request: Request) -> Response:
            try:
                query = model.model_validate(_values(request.scope["query_string"], lists))
            except ValidationError as error:
                problems = [{**problem, "loc": ("query", *problem["loc"])} for problem in error.errors()]
                raise RequestValidationError(problems) from None
            reply: Response = await endpoint(request=request, query=query)
            return reply

        return handle


def busy_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=BusyRoute, generate_unique_id_function=lambda route: route.name)


def _values(query_string: bytes, lists: set[str]) -> dict[str, Any]:
    """As `parse_qsl` reads them, but without decoding what needs none."""
    values: dict[str, Any] = {}
    for pair in filter(None, query_string.decode("latin-1").split("&")):
        name, _, value = pair.partition("=")
        if "%" in pair or "+" in pair:
            name, value = unquote_plus(name), unquote_plus(value)
        if name in lists:
            values.setdefault(name, []).append(value)
        else:
            values[name] = value
    return values
