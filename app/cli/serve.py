"""`tiletune serve`"""

import errno
import socket
from contextlib import suppress
from typing import Annotated

import typer

from ..core.errors import HostError, InputError, quoted
from .output import note


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
) -> None:
    """Serve tuned configs, and the evidence for them, over HTTP."""
    import uvicorn

    from ..api.app import create_app

    with _listen(host, port) as listener:
        app = create_app()
        note(f"Serving {app.state.store.database.name} at {_url(listener)}")
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=10)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    """Bound here, since uvicorn would log the failure and exit by itself."""
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"--host {quoted(host)} is not an address or a known name: {error}") from None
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
