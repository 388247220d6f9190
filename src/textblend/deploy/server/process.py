"""Listening on a port, and running uvicorn there until a signal stops it."""

import os
import signal
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from textblend.deploy.server.settings import ServerSettings
from textblend.errors import ConfigError


def listen(host: str, port: int) -> socket.socket:
    if not host.strip():  # to a socket, that would mean every address
        raise ConfigError("--host is empty. Give an address, such as 127.0.0.1.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = socket.getaddrinfo(host.strip("[]"), port, family, socket.SOCK_STREAM)[0][4]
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


def make_server(app: FastAPI, settings: ServerSettings) -> uvicorn.Server:
    # httptools is quicker than h11, but it keeps headers of any size in memory, and loses the body
    # of a request that offers an upgrade to HTTP/2, as Java's client does by default. uvloop, which
    # uvicorn takes if it is installed, leaves new connections waiting for seconds under load.
    config = uvicorn.Config(
        app,
        http="h11",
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
    """Returns after SIGTERM, once the open requests are answered."""
    # uvicorn raises the signal again when it has finished, which would make the exit a failure.
    previous = signal.signal(signal.SIGTERM, server.handle_exit)
    try:
        on_ready()
        server.run([listener])
    finally:
        signal.signal(signal.SIGTERM, previous)
