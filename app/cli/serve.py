"""`tiletune serve`"""

import errno
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.addresses import is_loopback
from ..core.errors import HostError, InputError, quoted
from .output import note

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from ..settings import Settings


def serve(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback, set both tokens.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    open_reads: Annotated[
        bool, typer.Option("--open-reads", help="With no client token, let other hosts read without a token.")
    ] = False,
) -> None:
    """Serve tuned configs, and the evidence for them, over HTTP."""
    from ..api.app import create_app
    from ..logs import configure_logging
    from ..settings import load_settings

    settings = load_settings()
    if open_reads:
        settings = settings.model_copy(update={"open_reads": True})
    with _listen(host, port, _lacking(settings)) as listener:
        app = create_app(settings)
        configure_logging(settings)
        note(f"Serving {app.state.store.database.name} at {_url(listener)}")
        if settings.admin_token and not settings.client_token:
            note("TILETUNE_CLIENT_TOKEN is not set: anyone who reaches this address can read.")
        with suppress(KeyboardInterrupt):
            run_server(app, listener)


def run_server(app: "ASGIApp", listener: socket.socket) -> None:
    import uvicorn

    config = uvicorn.Config(
        app, log_config=None, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=10
    )
    uvicorn.Server(config).run([listener])


def _lacking(settings: "Settings") -> str | None:
    """What the server needs before other hosts may reach it."""
    if settings.admin_token is None:
        return "TILETUNE_ADMIN_TOKEN"
    if settings.client_token is None and not settings.open_reads:
        return "TILETUNE_CLIENT_TOKEN, or --open-reads to let anyone read model names and shapes"
    return None


def _listen(host: str, port: int, lacking: str | None) -> socket.socket:
    """Bound here, since uvicorn would log the failure and exit by itself."""
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"--host {quoted(host)} is not an address or a known name: {error}") from None
    if lacking and not is_loopback(str(address[0])):
        raise InputError(
            f"--host {quoted(host)} is reachable from other hosts, which needs {lacking}; "
            "`openssl rand -hex 32` makes a token"
        )
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise HostError(f"port {port} on {host} is already in use; choose another with --port") from None
        raise HostError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Connections inherit this. Without it, each reply on a kept-alive one waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"
