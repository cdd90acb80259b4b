"""How a dispatcher calls the service."""

from ..core.addresses import server_url
from ..core.client import Client, Reply
from ..core.errors import HostError, quoted
from ..core.snapshot import MAX_BYTES
from . import settings

SILENCE_SECONDS = 30.0


def client_for(url: str) -> Client:
    return Client(server_url(url, "TILETUNE_URL"), settings.text("CLIENT_TOKEN"), SILENCE_SECONDS, MAX_BYTES)


def refusal(reply: Reply) -> HostError:
    if reply.status in (401, 403):
        return HostError(f"HTTP {reply.status}; TILETUNE_CLIENT_TOKEN is missing or wrong")
    if reply.status // 100 == 3:
        return HostError(f"HTTP {reply.status}; redirects are not followed, so give the final address")
    return HostError(f"HTTP {reply.status}: {quoted(reply.body[:200].decode(errors='replace'))}")
