"""Adds to the OpenAPI description what the guard does before any route, and an example of each body."""

from typing import Any

from fastapi import FastAPI

from .errors import error_replies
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
