"""The socket that the app listens on, and the address that people are given for it."""

import errno
import ipaddress
import socket
from urllib.parse import urlsplit

import psutil

from fast_core.errors import StudioError

EVERYWHERE = ("0.0.0.0", "::")
VIRTUAL = ("docker", "br-", "veth", "virbr", "vmnet", "vbox", "tun", "utun", "tailscale", "vethernet")


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise StudioError(f"Port {port} is busy. Stop what is using it, or choose another with --port.") from None
        raise StudioError(f"Cannot listen on {host}, port {port}: {error}. Check --host and --port.") from None
    # Accepted sockets inherit this. Without it a reply's body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def local_url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def best_address(interfaces: list[tuple[str, str]]) -> str | None:
    """Of (interface, IPv4 address), the one likeliest to be the room's network."""
    usable = [(name, ip) for name, ip in interfaces if not is_loopback(ip) and not ip.startswith("169.254.")]
    ranked = sorted(
        usable, key=lambda found: (found[0].lower().startswith(VIRTUAL), not found[1].startswith("192.168."))
    )
    return ranked[0][1] if ranked else None


def public_url(host: str, port: int, given: str | None) -> str:
    if given:
        parts = urlsplit(given)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
            raise StudioError(f"{given!r} is not a plain address. Write it like https://example.org/study.")
        return given.rstrip("/")
    if host in EVERYWHERE:
        up = {name for name, state in psutil.net_if_stats().items() if state.isup}
        found = [(name, a.address) for name, entries in psutil.net_if_addrs().items() for a in entries
                 if name in up and a.family == socket.AF_INET]  # fmt: skip
        host = best_address(found) or host
    return local_url(host, port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def reaches_phones(url: str) -> bool:
    return not is_loopback(urlsplit(url).hostname or "")
