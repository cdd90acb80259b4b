"""A server's address as people type it, and which hosts are this one."""

import ipaddress
import socket
from contextlib import suppress
from string import punctuation
from urllib.parse import quote, urlsplit

from .errors import InputError

DEFAULT_URL = "http://127.0.0.1:8000"


def server_url(text: str, label: str) -> str:
    """In ASCII, with a scheme and no final slash. Errors name it by `label`: it may hold a password."""
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        host = parts.hostname or ""
        usable = parts.scheme in ("http", "https") and host and parts.port != 0
        if not host.isascii():
            parts = parts._replace(netloc=parts.netloc.lower().replace(host, host.encode("idna").decode()))
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment or " " in text or not text.isprintable():
        raise InputError(f"{label} must look like HOST:PORT or {DEFAULT_URL}")
    if "@" in parts.netloc:
        raise InputError(f"{label} holds a password; set TILETUNE_CLIENT_TOKEN or TILETUNE_ADMIN_TOKEN")
    return quote(parts.geturl(), safe=punctuation).rstrip("/")


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    """Only in the plain spellings, since a server without a token trusts these."""
    address = ip_address(host)
    return address.is_loopback if address else host == "localhost"


def leads_to_this_host(host: str) -> bool:
    """In any spelling that a client can connect to, such as 127.1, app.localhost or 0.0.0.0."""
    with suppress(OSError):
        host = socket.inet_ntoa(socket.inet_aton(host))
    if address := ip_address(host):
        return address.is_loopback or address.is_unspecified
    return host.removesuffix(".").rpartition(".")[2] == "localhost"
