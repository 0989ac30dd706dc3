"""The socket that the app listens on, and the address that people are given for it."""

import errno
import ipaddress
import socket
from urllib.parse import urlsplit

import psutil

from fast_core.errors import StudioError

EVERYWHERE = ("0.0.0.0", "::")
VIRTUAL = (
    "docker",
    "br-",
    "veth",
    "virbr",
    "vmnet",
    "vbox",
    "tun",
    "utun",
    "tailscale",
    "vethernet",
)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise StudioError(
                f"Port {port} is busy. Stop what is using it, or choose another with --port."
            ) from None
        raise StudioError(
            f"Cannot listen on {host}, port {port}: {error}. Check --host and --port."
        ) from None
    # Accepted sockets inherit this. Without it a body waits 40 ms for its header's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def local_url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    if ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}"


def _interfaces() -> list[tuple[str, str]]:
    """The name and IPv4 address of each network interface that is up."""
    states = psutil.net_if_stats()
    interfaces = []
    for name, entries in psutil.net_if_addrs().items():
        if name in states and states[name].isup:
            interfaces += [(name, ip.address) for ip in entries if ip.family == socket.AF_INET]
    return interfaces


def best_address(interfaces: list[tuple[str, str]]) -> str | None:
    """Of (interface, IPv4 address), pick the one likeliest to be on the guests' network."""

    def unlikeliness(interface: tuple[str, str]) -> tuple[bool, bool]:
        name, ip = interface
        return name.lower().startswith(VIRTUAL), not ip.startswith("192.168.")

    usable = [
        (name, ip)
        for name, ip in interfaces
        if not is_loopback(ip) and not ip.startswith("169.254.")
    ]
    return min(usable, key=unlikeliness)[1] if usable else None


def public_url(host: str, port: int, stated: str | None) -> str:
    """The address that people are given: the stated one, or else this machine's."""
    if stated:
        url = urlsplit(stated)
        if url.scheme not in ("http", "https") or not url.hostname or url.query or url.fragment:
            raise StudioError(
                f"{stated!r} is not a plain address. Write it like https://example.org/study."
            )
        return stated.rstrip("/")
    if host in EVERYWHERE:
        host = best_address(_interfaces()) or host
    return local_url(host, port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def reaches_phones(url: str) -> bool:
    return not is_loopback(urlsplit(url).hostname or "")
