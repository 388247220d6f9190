"""What the server does with HTTP itself: long headers, offers to upgrade and pipelined requests."""

import json
import re

import pytest
from serving import CHUNKED, chunks, finish, serving

from textblend.integrations.server.connection import Connection

UPGRADE = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAA")
BODY = b'{"texts": ["card"]}'
LENGTH = f"Content-Length: {len(BODY)}"


@pytest.fixture(scope="module")
def client():
    with serving() as client:
        yield client


def label_of(connection):
    status, answer = finish(connection)
    assert status == 200
    return answer["predictions"][0]["label"]


def request(text, *headers):
    body = json.dumps({"texts": [text]})
    lines = ["POST /predict HTTP/1.1", "Host: localhost", "Content-Type: application/json"]
    return "\r\n".join([*lines, f"Content-Length: {len(body)}", *headers, "", body]).encode()


def all_answers(client, sent):
    with client.connect() as connection:
        connection.sendall(sent)
        return b"".join(iter(lambda: connection.recv(65_536), b"")).decode()


def test_an_offer_to_upgrade_is_passed_over(client):
    """Java's client makes one by default."""
    assert label_of(client.begin(*UPGRADE, LENGTH, body=BODY)) == "billing"
    assert label_of(client.begin(*UPGRADE, LENGTH, "Connection: close", body=BODY)) == "billing"
    assert label_of(client.begin(*UPGRADE, CHUNKED, body=chunks(BODY, b""))) == "billing"
    connection = client.begin(*UPGRADE, LENGTH, "Expect: 100-continue")
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    connection.sendall(BODY)
    assert label_of(connection) == "billing"


@pytest.mark.parametrize("method", ["post", "CONNECT", "SEND", "POSTS"])
def test_any_other_method_is_told_the_right_one(client, method):
    answer = client.ask(method, "/predict", BODY)
    assert answer == (405, {"detail": "This path takes only POST."})


@pytest.mark.parametrize("sent", [b"hello\r\n", b"\x16\x03\x01 \x02", b"some words here\r\n\r\n"])
def test_what_is_not_http_is_refused(client, sent):
    assert all_answers(client, sent).startswith("HTTP/1.1 400")


def test_lines_that_end_in_a_bare_line_feed_are_refused(client):
    """A proxy might read them differently, and so pass on a request that it has not seen."""
    assert all_answers(client, request("card").replace(b"\r\n", b"\n")).startswith("HTTP/1.1 400")


@pytest.mark.parametrize("version", [b"1.0", b"1.1"])
def test_no_host_is_needed(client, version):
    """Load balancers often send none with their health checks."""
    sent = b"GET /health HTTP/%s\r\nConnection: close\r\n\r\n" % version
    assert all_answers(client, sent).startswith("HTTP/1.1 200")


def test_a_token_serves_only_the_request_whose_header_it_is():
    token = "Authorization: Bearer sesame"
    with serving(token="sesame") as client:
        sent = request("card", token) + request("card", *UPGRADE, "Connection: close")
        assert re.findall(r"HTTP/1.1 (\d+)", all_answers(client, sent)) == ["200", "401"]
        trailed = chunks(BODY) + f"0\r\n{token}\r\n\r\n".encode()
        assert finish(client.begin(CHUNKED, body=trailed))[0] == 401


@pytest.mark.parametrize(
    "sent",
    [
        b"GET /health HTTP/1.1\r\nLong: ".ljust(65_537, b"a"),
        b"GET /".ljust(65_537, b"a"),
        b"GET /health HTTP/1.1\r\n" + b"a: b\r\n" * 1002,
    ],
    ids=["value", "path", "lines"],
)
def test_headers_that_do_not_end_are_refused(client, sent):
    assert all_answers(client, sent).startswith("HTTP/1.1 400")


@pytest.mark.parametrize("start", [b"0\r\nTrailer: ", b"1;extension="])
def test_the_framing_of_a_chunked_body_must_end_too(client, start):
    connection = client.begin(CHUNKED, "Expect: 100-continue")
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    connection.sendall(start.ljust(65_537, b"a"))
    assert finish(connection)[0] == 400


def test_long_headers_within_the_limit_are_read(client):
    assert label_of(client.begin(f"Cookie: {'a' * 60_000}", LENGTH, body=BODY)) == "billing"
    assert label_of(client.begin(f"Content-Length: {len(BODY):05000}", body=BODY)) == "billing"


def test_a_trailer_is_not_taken_for_a_header(client):
    sent = chunks(BODY) + b"0\r\nContent-Encoding: gzip\r\n\r\n"
    assert label_of(client.begin(CHUNKED, body=sent)) == "billing"


def test_a_body_in_tiny_chunks_is_parsed_a_little_at_a_time(client, monkeypatch):
    """No other connection has a turn while the parser works through what it has been given."""
    sizes, update = [], Connection.buffer_updated
    monkeypatch.setattr(
        Connection, "buffer_updated", lambda *call: (sizes.append(call[1]), update(*call))
    )
    body = json.dumps({"texts": ["card " * 4000]}).encode()
    sent = chunks(*(body[at : at + 1] for at in range(len(body))), b"")
    assert label_of(client.begin(CHUNKED, body=sent)) == "billing"
    assert max(sizes) <= 8192


def test_pipelined_requests_are_answered_in_order_and_do_not_pile_up(client, monkeypatch):
    queued, update = [], Connection.buffer_updated
    monkeypatch.setattr(
        Connection,
        "buffer_updated",
        lambda self, n_bytes: (update(self, n_bytes), queued.append(len(self.pipeline))),
    )
    pair = request("card") + request("parcel", *UPGRADE)
    answers = all_answers(client, pair * 150 + request("hello", "Connection: close"))
    assert re.findall(r'"label": "(\w+)"', answers) == ["billing", "delivery"] * 150 + ["other"]
    assert max(queued) <= 2 * 8192 / len(pair) + 1  # what one read can hold
