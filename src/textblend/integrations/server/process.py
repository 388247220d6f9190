"""Listen on a port, and run uvicorn there until a signal stops it."""

import os
import signal
import socket
from collections.abc import Callable
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp

from textblend.errors import ConfigError
from textblend.integrations.server.connection import Connection
from textblend.integrations.server.settings import ServerSettings


def listen(host: str, port: int, *, loopback_only: bool = False) -> socket.socket:
    """Open the listening socket. With `loopback_only`, refuse an address that others can reach."""
    if not host.strip():  # to a socket, that would mean every address
        raise ConfigError("--host is empty. Give an address, such as 127.0.0.1.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = socket.getaddrinfo(host.strip("[]"), port, family, socket.SOCK_STREAM)[0][4]
        if loopback_only and not ip_address(address[0]).is_loopback:
            raise ConfigError(
                f"With --host {host} and no token, anyone who can reach the port could use the "
                "model. Set TEXTBLEND_TOKEN or pass --token-file. If the server is meant to be "
                "open, pass --allow-anyone."
            )
        listener = socket.create_server(address, family=family)
    except (socket.gaierror, UnicodeError):
        raise ConfigError(f"--host {host!r:.80} is not an address or a known name.") from None
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on port {port} of {host}: {os.strerror(error.errno or 0)}. "
            "Give another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: ASGIApp, settings: ServerSettings) -> uvicorn.Server:
    # uvloop, which uvicorn takes if it is installed, is hardly quicker, and under load it leaves
    # new connections waiting.
    config = uvicorn.Config(
        app,
        http=Connection,
        loop="asyncio",
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="error",
        timeout_graceful_shutdown=settings.shutdown_seconds,
    )
    return uvicorn.Server(config)


def run(server: uvicorn.Server, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Serve until SIGTERM or Ctrl-C, and then until the open requests have been answered."""
    # uvicorn raises the signal again when it has finished, which would make the exit a failure.
    previous = signal.signal(signal.SIGTERM, server.handle_exit)
    try:
        on_ready()
        server.run([listener])
    finally:
        signal.signal(signal.SIGTERM, previous)
