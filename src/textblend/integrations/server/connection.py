"""One client's connection: uvicorn's quick HTTP parser, with the limits that it lacks.

httptools takes a fraction of the time that uvicorn's other parser, h11, does. But as uvicorn uses
it, it keeps headers of any size and any number of pipelined requests in memory, and it loses the
body of a request that offers an upgrade to HTTP/2, as Java's client does by default.
"""

import asyncio
import re
from collections.abc import Sized

import httptools
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HAS_ARRIVED = "has_arrived"  # in a request's state, once all of its body has been received

# All that is read is parsed before another connection gets a turn. asyncio's usual 256 kB can be
# 40,000 chunks of one byte, or thousands of requests.
_READ_BYTES = 8192
_MAX_HEADER_BYTES, _MAX_HEADERS = 65_536, 1000  # kept while more of them are awaited
_METHOD = re.compile(rb"[\w!#$%&'*+.^`|~-]+ ")
_UNSERVED_METHOD = b"TRACE"  # the parser knows it and no route takes it, so the answer says why


class Connection(HttpToolsProtocol, asyncio.BufferedProtocol):
    _n_unfinished = 0  # bytes read since the last whole set of headers or piece of a body

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _PausedWhileQueued(transport, self.pipeline)

    def get_buffer(self, sizehint: int) -> bytearray:
        self._received = bytearray(_READ_BYTES)
        return self._received

    def buffer_updated(self, nbytes: int) -> None:
        data = self._received
        del self._received, data[nbytes:]
        self._unset_keepalive_if_required()
        self._n_unfinished += nbytes
        if (
            not self._parse(data)
            or self._n_unfinished > _MAX_HEADER_BYTES
            or len(self.headers or ()) > _MAX_HEADERS
        ):
            self.send_400_response("Invalid HTTP request received.")

    def _parse(self, data: bytes | bytearray) -> bool:
        """Return whether `data` was valid. A request that the parser stops at is reworded."""
        while True:
            try:
                self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserInvalidMethodError:
                starts_request = self._n_unfinished == len(data)
                method = _METHOD.match(data)
                if not (starts_request and method) or data.startswith(_UNSERVED_METHOD + b" "):
                    return False
                data = _UNSERVED_METHOD + data[method.end() - 1 :]
            except httptools.HttpParserError:
                return False
            else:
                return True
            self.parser = httptools.HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does

    def _head_without_upgrade(self) -> bytes:
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        method = _UNSERVED_METHOD if method == b"CONNECT" else method  # which is an upgrade too
        headers = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        return b"%s %s HTTP/%s\r\n%s\r\n" % (method, self.url, version, b"".join(headers))

    def on_headers_complete(self) -> None:
        self._n_unfinished = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            self.headers = []  # or those that trail a chunked body would join the request's own

    def on_body(self, body: bytes) -> None:
        self._n_unfinished = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._n_unfinished = 0
        if not self.parser.should_upgrade():
            self.scope["state"][HAS_ARRIVED] = True
            super().on_message_complete()


class _PausedWhileQueued(FlowControl):
    """Reads no more from a client while requests that it has sent are waiting for their turn."""

    def __init__(self, transport: asyncio.Transport, queue: Sized) -> None:
        super().__init__(transport)
        self._queue = queue

    def resume_reading(self) -> None:
        if self.read_paused and not self._queue:
            super().resume_reading()
