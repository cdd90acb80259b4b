"""The gate before every route."""

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from .errors import refusal
from .limits import check_url, checked_body
from .security import READ_METHODS, Access


class Guard:
    """Checks the token first, so that a stranger's body is never read."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
            return
        if scope["type"] == "http":
            try:
                self._access.admit(scope, dict(scope["headers"]))
                check_url(scope)
                if scope["method"] not in READ_METHODS:
                    receive = await checked_body(scope, receive)
            except HTTPException as error:
                reply = refusal(Request(scope), error.status_code, error.detail, error.headers)
                await reply(scope, receive, send)
                return
            except ClientDisconnect:
                return
        await self._app(scope, receive, send)
