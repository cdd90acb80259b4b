"""Limits on a request's size and form, checked before any route sees it."""

import asyncio
import codecs

from fastapi import HTTPException
from pydantic_core import from_json
from starlette.requests import Request
from starlette.types import Message, Receive, Scope

MAX_BODY_BYTES = 1 << 20
MAX_NESTING = 16
MAX_URL_BYTES = 16 << 10
BODY_SECONDS = 30


def check_url(scope: Scope) -> None:
    if len(scope["path"]) + len(scope["query_string"]) > MAX_URL_BYTES:
        raise HTTPException(414, f"the URL is longer than the limit of {MAX_URL_BYTES} bytes")


async def checked_body(scope: Scope, receive: Receive) -> Receive:
    """Read a write's body, which must be JSON or empty, and return a `receive` that gives it again."""
    request = Request(scope, receive)
    body = await _read(request)
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    # A page on another origin can send a form or plain text without the browser asking first.
    if media_type != "application/json" and (body or media_type):
        raise HTTPException(415, "send the body as JSON, with `Content-Type: application/json`")
    if body:
        _check_json(body)
    unread: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


async def _read(request: Request) -> bytes:
    too_large = HTTPException(413, f"the body is larger than the limit of {MAX_BODY_BYTES} bytes")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise HTTPException(408, f"the body did not arrive within {BODY_SECONDS} seconds") from None
    return bytes(body).removeprefix(codecs.BOM_UTF8)


def _check_json(body: bytes) -> None:
    """Python's own parser takes NaN and lone surrogates, which no reply or database could hold."""
    too_deep = HTTPException(422, f"the body is nested deeper than the limit of {MAX_NESTING} levels")
    try:
        level = [from_json(body, allow_inf_nan=False)]
    except ValueError as error:
        if "recursion limit" in str(error):
            raise too_deep from None
        raise HTTPException(422, f"the body is not valid JSON: {error}") from None
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if type(item) is dict else item)]
    raise too_deep
