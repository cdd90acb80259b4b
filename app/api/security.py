"""Who may do what. The rule goes by method, before routing, so that no new route can be left open."""

import base64
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from hmac import compare_digest
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from starlette.types import Scope

from ..core.addresses import ip_address, is_loopback
from ..core.errors import InputError
from ..settings import Settings

READ_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
OPEN_READS = frozenset({"/healthz"})
CLIENT_WRITES = frozenset({("POST", "/v1/demand")})

RawHeaders = Mapping[bytes, bytes]


class Role(IntEnum):
    ANYONE = 0
    CLIENT = 1
    ADMIN = 2


def needed_role(method: str, path: str) -> Role:
    """With both tokens set."""
    if method in READ_METHODS:
        return Role.ANYONE if path in OPEN_READS else Role.CLIENT
    return Role.CLIENT if (method, path) in CLIENT_WRITES else Role.ADMIN


class Access:
    def __init__(self, settings: Settings) -> None:
        given = {Role.ADMIN: settings.admin_token, Role.CLIENT: settings.client_token}
        self._tokens = {role: token.get_secret_value().encode() for role, token in given.items() if token}
        if len(set(self._tokens.values())) < len(self._tokens):
            raise InputError(
                "TILETUNE_CLIENT_TOKEN and TILETUNE_ADMIN_TOKEN are the same, "
                "which would make every client an administrator"
            )
        self._open_reads = settings.open_reads
        if self._open_reads and Role.CLIENT in self._tokens:
            raise InputError("TILETUNE_CLIENT_TOKEN closes reads, and --open-reads opens them: choose one")

    def admit(self, scope: Scope, headers: RawHeaders) -> None:
        """Raise `HTTPException` unless the request may go on to its route."""
        needed = needed_role(scope["method"], scope["path"])
        open_read = scope["method"] in READ_METHODS and self._tokens.keys() == {Role.ADMIN}
        open_read = open_read and (self._open_reads or _is_from_here(scope, headers))
        if needed is not Role.ANYONE and not open_read:
            self.require(needed, scope, headers)

    def require(self, needed: Role, scope: Scope, headers: RawHeaders) -> None:
        is_read = scope["method"] in READ_METHODS
        if not self._tokens:
            _require_local(scope, headers)
            if not is_read:
                _require_own_origin(headers)
            return
        if needed > max(self._tokens):
            raise HTTPException(403, "this needs the admin token, and the server has no TILETUNE_ADMIN_TOKEN")
        offered = _offered_token(headers, is_read)
        role = next((role for role, token in self._tokens.items() if compare_digest(offered, token)), None)
        if role is None:
            raise self._unauthorised(needed, is_read, bool(offered))
        if role < needed:
            raise HTTPException(
                403, "this needs the admin token (TILETUNE_ADMIN_TOKEN), not the client token"
            )

    def _unauthorised(self, needed: Role, is_read: bool, offered: bool) -> HTTPException:
        least = min(role for role in self._tokens if role >= needed).name
        problem = "the token is wrong" if offered else "no token was given"
        # Only a Basic challenge, alone in its header, makes Chromium ask for a password.
        challenge = 'Basic realm="tiletune"' if is_read else "Bearer"
        return HTTPException(
            401,
            f"{problem}: send the value of TILETUNE_{least}_TOKEN as `Authorization: Bearer TOKEN`",
            {"WWW-Authenticate": challenge},
        )


async def require_admin(request: Request) -> None:
    """A dependency for a route that only the admin token may use. Writes are held to this in any case."""
    request.app.state.access.require(Role.ADMIN, request.scope, dict(request.scope["headers"]))


def _offered_token(headers: RawHeaders, is_read: bool) -> bytes:
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    # A browser sends a saved password along with requests that other sites make, so it must not write.
    if scheme.lower() == b"basic" and is_read:
        try:
            return base64.b64decode(value).partition(b":")[2]
        except ValueError:
            return b""
    return b""


def _is_from_here(scope: Scope, headers: RawHeaders) -> bool:
    own_address = (scope.get("server") or ("localhost",))[0]
    return _is_local(own_address, headers.get(b"host", b"localhost"))


def _require_local(scope: Scope, headers: RawHeaders) -> None:
    if not _is_from_here(scope, headers):
        raise HTTPException(
            403,
            "a server with no token answers only to localhost and loopback addresses; "
            "set TILETUNE_ADMIN_TOKEN and TILETUNE_CLIENT_TOKEN to reach it under another name",
        )


@lru_cache(maxsize=32)
def _is_local(own_address: str, host_header: bytes) -> bool:
    """A page whose site's name was pointed at loopback still sends that name as its Host."""
    try:
        host = urlsplit(f"//{host_header.decode('latin-1')}").hostname or ""
    except ValueError:
        return False
    if ip_address(own_address):
        return is_loopback(own_address) and is_loopback(host)
    return host == own_address or is_loopback(host)


def _require_own_origin(headers: RawHeaders) -> None:
    origin = headers.get(b"origin")
    foreign = origin is not None and origin.partition(b"://")[2] != headers.get(b"host")
    if foreign or headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
        raise HTTPException(403, "a page on another origin may not write to this server")
