"""Adds to the OpenAPI description what the guard does before any route, and examples that work."""

import contextlib
import copy
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import JSONResponse

from ..core.errors import HostError
from ..core.results import is_estimate
from ..core.values import spell
from ..store import Store
from .errors import error_replies
from .parameters import TheStore
from .security import READ_METHODS, Role, needed_role

_SCHEMES = {
    "admin": {"type": "http", "scheme": "bearer", "description": "TILETUNE_ADMIN_TOKEN"},
    "client": {"type": "http", "scheme": "bearer", "description": "TILETUNE_CLIENT_TOKEN"},
}
_ERROR_BODY = {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorReply"}}}


class Service(FastAPI):
    def openapi(self) -> dict[str, Any]:
        description = super().openapi()
        description["components"]["securitySchemes"] = _SCHEMES
        for path, operations in description["paths"].items():
            for method, operation in operations.items():
                _describe_guard(operation, method.upper(), path)
                for body in operation.get("requestBody", {}).get("content", {}).values():
                    body["example"] = _example(body["schema"], description["components"]["schemas"])
        return description


router = APIRouter(include_in_schema=False)


@router.get("/openapi.json")
def describe(request: Request, store: TheStore) -> JSONResponse:
    """The examples of reads name a champion that this server has."""
    description = copy.deepcopy(request.app.openapi())
    with contextlib.suppress(HostError):  # The reference is of use while the database is away.
        values = _served_example(store)
        for path in ("/v1/configs/best", "/v1/snapshot", "/v1/demand/coverage"):
            for parameter in description["paths"][path]["get"]["parameters"]:
                if value := values.get(parameter["name"]):
                    parameter["example"], parameter["schema"]["examples"] = value, [value]
    return JSONResponse(description)


def _served_example(store: Store) -> dict[str, Any]:
    """As plain a request as can be: for a measurement, with the shortest name."""
    indexes = store.served.by_chip().values()
    firsts = (rungs[0][2] for index in indexes for _, rungs in index.ladders() if rungs)
    champion = min(firsts, key=lambda one: (is_estimate(one.source), len(one.workload_key)), default=None)
    if champion is None:
        return {}
    workload = champion.workload
    return {
        "op": workload.op,
        "chip": champion.target.chip,
        "dtype": workload.dtype,
        "shape": f"{workload.rows}x{workload.width}",
        "attr": [spell([pair]) for pair in workload.attrs],
        "allow_estimates": is_estimate(champion.source),
    }


def _example(body: dict[str, Any], schemas: dict[str, Any]) -> dict[str, Any]:
    """With only what is required. Swagger UI would fill in every other field with a value that is refused."""
    schema = schemas[body.get("anyOf", [body])[0]["$ref"].rpartition("/")[2]]
    return {name: schema["properties"][name]["examples"][0] for name in schema.get("required", ())}


def _describe_guard(operation: dict[str, Any], method: str, path: str) -> None:
    role = needed_role(method, path)
    statuses = [414] if method in READ_METHODS else [408, 413, 414, 415, 422]
    if role is not Role.ANYONE:
        statuses += [401, 403]
        # The empty choice: a server with no token asks for none.
        operation["security"] = [{"admin": []}, *([{"client": []}] if role is Role.CLIENT else []), {}]
    for status, reply in error_replies(*statuses).items():
        operation["responses"].setdefault(
            str(status), {"description": reply["description"], "content": _ERROR_BODY}
        )
