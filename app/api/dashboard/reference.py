"""The REST API's reference, made from the OpenAPI description. FastAPI's own page needs the internet."""

import json
import shlex
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from ...core.curl import curl_of
from .rendering import PageRoute, render
from .state import State

router = APIRouter(route_class=PageRoute)

Schema = Mapping[str, Any]
_LIMITS = {
    "minimum": "at least {:,}",
    "exclusiveMinimum": "above {:,}",
    "maximum": "at most {:,}",
    "maxLength": "at most {:,} characters",
    "maxItems": "at most {:,} items",
}
_NO_REAL_LIMIT = 2**53


class Word(NamedTuple):
    """A part of a type, such as `list of`. One that names a schema is a link to it."""

    text: str
    is_schema: bool = False


@dataclass(frozen=True)
class Field:
    name: str
    type: list[Word]
    required: bool
    description: str
    notes: str

    @classmethod
    def of(cls, name: str, schema: Schema, required: bool) -> "Field":
        return cls(name, type_of(schema), required, schema.get("description", ""), _notes(schema))


@dataclass(frozen=True)
class Operation:
    id: str
    method: str
    path: str
    summary: str
    description: str
    token: str | None
    parameters: list[Field]
    body: list[Word]
    replies: list[tuple[str, list[Word], str]]
    """The status, type and meaning of each."""
    curl: str


@router.get("/docs")
def reference_page(request: Request) -> Response:
    State.of(request)
    description = request.app.openapi()
    schemas = description["components"]["schemas"]
    groups = defaultdict(list)
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            curl = _curl(request, method.upper(), path, operation, schemas)
            groups[operation.get("tags", ["other"])[0]].append(_operation(method, path, operation, curl))
    types = {name: (one.get("description", ""), _fields(one)) for name, one in schemas.items()}
    return render("reference.html", info=description["info"], groups=groups, types=types)


def type_of(schema: Schema) -> list[Word]:
    if "$ref" in schema:
        return [Word(schema["$ref"].rpartition("/")[2], True)]
    if choices := schema.get("anyOf"):
        return [word for one in choices for word in (Word("or"), *type_of(one))][1:]
    if "enum" in schema or "const" in schema:
        return [Word(" | ".join(map(str, schema.get("enum") or [schema["const"]])))]
    if "prefixItems" in schema:
        return [Word(f"[{', '.join(one.get('type', 'any') for one in schema['prefixItems'])}]")]
    if schema.get("items"):
        return [Word("list of"), *type_of(schema["items"])]
    if isinstance(values := schema.get("additionalProperties"), dict):
        return [Word("map to"), *type_of(values)]
    return [Word(schema.get("format") or schema.get("type", "any"))]


def _notes(schema: Schema) -> str:
    notes = [
        wording.format(int(one[name]) if one[name] == int(one[name]) else one[name])
        for one in (schema, *schema.get("anyOf", ()))
        for name, wording in _LIMITS.items()
        if one.get(name, _NO_REAL_LIMIT) < _NO_REAL_LIMIT and "prefixItems" not in one
    ]
    if schema.get("default") not in (None, "", [], {}):
        notes.insert(0, f"default {json.dumps(schema['default'])}")
    return ", ".join(notes)


def _fields(schema: Schema) -> list[Field]:
    required = schema.get("required", ())
    return [Field.of(name, one, name in required) for name, one in schema.get("properties", {}).items()]


def _content(message: Schema) -> Schema:
    content: Schema = next(iter(message.get("content", {}).values()), {})
    return dict(content.get("schema", {}))


def _token(operation: Schema) -> str | None:
    """The least one that is enough."""
    named = [name for choice in operation.get("security", ()) for name in choice]
    return named[-1] if named else None


def _operation(method: str, path: str, operation: Schema, curl: str) -> Operation:
    body = _content(operation.get("requestBody", {}))
    replies = [
        (status, type_of(schema) if (schema := _content(reply)) else [], reply["description"])
        for status, reply in sorted(operation["responses"].items())
    ]
    return Operation(
        operation["operationId"],
        method.upper(),
        path,
        operation["summary"].capitalize(),
        operation.get("description", ""),
        _token(operation),
        [Field.of(one["name"], one["schema"], one["required"]) for one in operation.get("parameters", ())],
        type_of(body) if body else [],
        replies,
        curl,
    )


def _example(name: str, schema: Schema, schemas: Schema) -> Any:
    """With only what is required. A value that has no example is its name in capitals."""
    if "examples" in schema:
        return schema["examples"][0]
    if "$ref" in schema or "anyOf" in schema:
        inner = schema["anyOf"][0] if "anyOf" in schema else schemas[schema["$ref"].rpartition("/")[2]]
        return _example(name, inner, schemas)
    if "properties" in schema:
        return {one: _example(one, schema["properties"][one], schemas) for one in schema.get("required", ())}
    if "items" in schema:
        return [_example(name, schema["items"], schemas)]
    return 1 if schema.get("type") == "integer" else name.upper()


def _curl(request: Request, method: str, path: str, operation: Schema, schemas: Schema) -> str:
    values: dict[str, dict[str, Any]] = defaultdict(dict)
    for one in operation.get("parameters", ()):
        if one["required"]:
            values[one["in"]][one["name"]] = _example(one["name"], one["schema"], schemas)
    address = f"{path.format(**values['path'])}?{urlencode(values['query'])}".removesuffix("?")
    settings, token = request.app.state.settings, _token(operation)
    as_client = token == "client" and bool(settings.client_token)
    line = curl_of(str(request.base_url), address, with_token=as_client)
    if method == "GET":
        return line
    if settings.admin_token and not as_client:
        line += ' -H "Authorization: Bearer $TILETUNE_ADMIN_TOKEN"'
    if body := _content(operation.get("requestBody", {})):
        example = shlex.quote(json.dumps(_example("body", body, schemas)))
        return f"{line} -X {method} -H 'Content-Type: application/json' -d {example}"
    return f"{line} -X {method}"
