"""textblend serve: its flags, its agreement with predict and explain, and its life as a process."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import doc_pages
import jsonschema_rs
import pytest
from serving import JSON, PATIENCE, Client, finish, in_thread, toy_model
from typer.testing import CliRunner
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from textblend.cli.app import app
from textblend.integrations.server import process
from textblend.runtime.building import with_calibration

TEXTS = ["card", "my\nparcel, 🦆 card", "", "包裹 <b>\0", "half \ud83e"]
CUTS = {"cuts": [[0.9, 1000, 2], [0.0, 2000, 400]]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TEXTBLEND_TOKEN", raising=False)
    monkeypatch.setattr(process, "run", lambda *_: pytest.fail("It began to serve."))
    toy_model().save("m.tblend")


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.fixture
def while_serving(monkeypatch):
    """Runs the command, calls `use(client)` in place of waiting for a signal, and returns that."""

    def start(use, *flags):
        results = []

        def run_briefly(server, listener, on_ready):
            with in_thread(server, listener) as client:
                results.append(use(client))

        monkeypatch.setattr(process, "run", run_briefly)
        done = run("serve", "m.tblend", "--port", "0", *flags)
        assert done.exit_code == 0, done.stderr
        return results[0]

    return start


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (with_calibration(toy_model(), CUTS), ["--min-precision", "98%"]),
        (toy_model(labels=[10, 2, 1]), ["--top-k", "2"]),
        (toy_model("multi"), []),
        (toy_model("multi"), ["--top-k", "2", "--threshold", "0.9"]),
        (toy_model("score"), ["--threshold", "2"]),
    ],
    ids=["abstaining", "integers", "multi", "suggesting", "score"],
)
def test_it_answers_as_the_commands_do_and_as_its_schema_says(model, flags, while_serving):
    model.save("m.tblend")
    label, texts = model.labels[-1], [f"--text={text}" for text in TEXTS]
    predicted, explained, chosen, schema = while_serving(
        lambda client: [
            client.post("/predict", texts=TEXTS)[1],
            client.post("/explain", texts=TEXTS)[1],
            client.post("/explain", texts=TEXTS, label=label, top=1)[1],
            client.ask("GET", "/openapi.json")[1],
        ],
        *flags,
    )
    lines = run("predict", "m.tblend", *texts, *flags).stdout.splitlines()
    assert predicted == {"predictions": list(map(json.loads, lines))}
    explain = ["explain", "m.tblend", "--json", *texts]
    assert explained == json.loads(run(*explain).stdout)
    assert chosen == json.loads(run(*explain, f"--label={label}", "--top=1").stdout)
    del explained["explanations"][-1]  # the validator cannot hold half of a surrogate pair
    for name, answer in {"Predictions": predicted, "Explanations": explained}.items():
        jsonschema_rs.validate(schema | {"$ref": f"#/components/schemas/{name}"}, answer)


def test_keep_top_cuts_where_validation_did_and_the_limits_can_be_set(while_serving):
    with_calibration(toy_model("score"), {"quantiles": [0.0, 4.0]}).save("m.tblend")
    (_, answer), (many, _), (large, _) = while_serving(
        lambda client: [
            client.post("/predict", texts=texts)
            for texts in (["card", "parcel"], ["a"] * 3, ["a" * 1000])
        ],
        *("--keep-top", "50%", "--max-batch", "2", "--max-body", "1kB"),
    )
    assert [row["keep"] for row in answer["predictions"]] == [True, False]
    assert many == large == 413


def test_the_token_comes_from_a_file_or_else_the_environment(while_serving, monkeypatch):
    def statuses(client):
        sent = (JSON | {"Authorization": f"Bearer {token}"} for token in ("one", "two"))
        return [client.ask("GET", "/metrics", headers=headers)[0] for headers in sent]

    monkeypatch.setenv("TEXTBLEND_TOKEN", "one")
    Path("token").write_bytes(b"\xef\xbb\xbftwo\r\n")
    assert while_serving(statuses) == [200, 401]
    assert while_serving(statuses, "--token-file", "token") == [401, 200]
    monkeypatch.setenv("TEXTBLEND_TOKEN", "")
    assert "The token must be" in run("serve", "m.tblend", "--port", "0").stderr


@pytest.fixture
def addresses(monkeypatch):
    """Those that the command asks to listen on. Whichever it asks for, it is given loopback."""
    asked, create_server = [], socket.create_server

    def on_loopback(address, **_):
        asked.append(address[0])
        return create_server(("127.0.0.1", 0))

    monkeypatch.setattr(socket, "create_server", on_loopback)
    return asked


@pytest.mark.parametrize("host", ["0.0.0.0", "0", "::", "[::]", "192.0.2.1"])
def test_without_a_token_no_port_is_opened_to_other_machines(host, addresses):
    done = run("serve", "m.tblend", "--port", "0", "--host", host)
    assert done.exit_code == 1 and addresses == []
    assert "TEXTBLEND_TOKEN" in done.stderr and "--allow-anyone" in done.stderr


def test_other_machines_are_served_with_a_token_or_when_that_is_asked_for(
    addresses, while_serving, monkeypatch
):
    def status(client):
        return client.post("/predict", texts=[])[0]

    assert while_serving(status, "--host", "localhost") == 200
    assert while_serving(status, "--host", "0.0.0.0", "--allow-anyone") == 200
    monkeypatch.setenv("TEXTBLEND_TOKEN", "s3cret")
    assert while_serving(status, "--host", "0.0.0.0") == 401
    assert "not both" in run("serve", "m.tblend", "--port", "0", "--allow-anyone").stderr
    assert addresses == ["127.0.0.1", "0.0.0.0", "0.0.0.0"]


def test_a_text_with_no_label_still_gets_its_suggestions(while_serving):
    _, answer = while_serving(
        lambda client: client.post("/predict", texts=["hello"]), "--top-k=3", "--threshold=0.8"
    )
    [row] = answer["predictions"]
    assert (row["label"], row["labels"]) == (None, ["other", "billing", "delivery"])


def test_the_docs_name_the_http_parser_that_is_used(monkeypatch):
    configs = []
    monkeypatch.setattr(process, "run", lambda server, *_: configs.append(server.config))
    run("serve", "m.tblend", "--port", "0")
    configs[0].load()
    assert issubclass(configs[0].http_protocol_class, HttpToolsProtocol)
    assert "It parses HTTP with `httptools`" in " ".join(doc_pages.read("shipping.md").split())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--token-file", "absent"], "absent: No such file"),
        (["--token-file", "m.tblend"], "The token must be"),
        (["--token-file", os.devnull], "The token must be"),
        (["--max-body", "12"], "Write it like 500kB"),
        (["--max-body", "0kB"], "at least 100B"),
        (["--keep-top", "10%"], "--keep-top is for scores"),
        (["--host", ""], "--host is empty"),
        (["--host", "a..b"], "not an address"),
    ],
)
def test_a_bad_flag_gets_a_message(flags, words):
    done = run("serve", "m.tblend", "--port", "0", *flags)
    assert done.exit_code == 1 and words in done.stderr


def test_a_port_in_use_and_a_missing_extra_get_messages(monkeypatch):
    with process.listen("127.0.0.1", 0) as taken:
        done = run("serve", "m.tblend", "--port", str(taken.getsockname()[1]))
    assert done.exit_code == 1 and "Give another --port" in done.stderr
    monkeypatch.setattr("textblend.extras.find_spec", lambda name: None)
    assert 'pip install ".[serve]"' in run("serve", "m.tblend").stderr


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_the_documented_example_runs_and_sigterm_lets_an_open_request_finish():
    example, shown = (block.code for block in doc_pages.blocks("shipping.md", "Over HTTP"))
    start, curl = example.replace("\\\n", "").splitlines()
    toy_model().save("tickets.tblend")
    command = [sys.executable, "-m", *shlex.split(start.replace("8000", "0"))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = re.search(r"at http://127\.0\.0\.1:(\d+)$", server.stderr.readline())[1]
            ask = [*shlex.split(curl.replace("8000", port)), "--noproxy", "*"]
            assert json.loads(subprocess.check_output(ask, timeout=PATIENCE)) == json.loads(shown)

            client, body = Client(int(port)), b'{"texts": ["card"]}'
            with client.connect(), client.admitted(len(body)) as connection:  # one is idle
                server.send_signal(signal.SIGTERM)
                deadline = time.monotonic() + PATIENCE
                with suppress(ConnectionError):
                    while True:
                        client.connect().close()
                        assert time.monotonic() < deadline
                        time.sleep(0.05)
                time.sleep(0.3)  # past the pause that uvicorn makes whether or not it waits
                connection.sendall(body)
                status, answer = finish(connection)
                assert (status, answer["predictions"][0]["label"]) == (200, "billing")
                assert (server.wait(PATIENCE), server.stderr.read()) == (0, "")
        finally:
            server.kill()
