"""The real Hub client, against a stand-in for the Hub on loopback."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from adapter_kit import cue_model
from doc_pages import run_example
from huggingface_hub import constants
from typer.testing import CliRunner

import textblend
from textblend import fasttext
from textblend.cli.app import app
from textblend.errors import ModelFileError

COMMIT = "c0" * 20
ERRORS = {
    "/acme/secret/": (401, "RepoNotFound"),
    "/acme/gated/": (403, "GatedRepo"),
    "/acme/support/resolve/v9/": (404, "RevisionNotFound"),
    "/": (404, "EntryNotFound"),
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path)
        if body is None:
            status, code = next(ERRORS[start] for start in ERRORS if self.path.startswith(start))
            self.send_response(status)
            self.send_header("X-Error-Code", code)
        else:
            self.send_response(200)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{len(body)}"')
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch, use_hub_at):
    cue_model().save(tmp_path / "tickets.tblend")
    model = (tmp_path / "tickets.tblend").read_bytes()
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        places = ["v2/tickets", "main/en/small", "refs%2Fpr%2F3/tickets", "new%2Fidea/tickets"]
        server.files = {f"/acme/support/resolve/{place}.tblend": model for place in places}
        server.files["/acme/support/resolve/main/README.md"] = b"# Not a model at all"
        server.asked = []
        address = f"http://127.0.0.1:{server.server_port}"
        use_hub_at(address)
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_the_examples_in_the_docs(hub):
    local = textblend.load("tickets.tblend")
    fetched = run_example("python.md", "From the Hugging Face Hub")["model"]
    assert fetched.predict("card") == "billing"
    assert fetched.info() == local.info()
    assert set(hub.asked) == {"/acme/support/resolve/v2/tickets.tblend"}


@pytest.mark.parametrize("place", ["/en/small", "@refs/pr/3/tickets", "@new%2Fidea/tickets"])
def test_folders_and_revisions(hub, place):
    assert fasttext.load_model(f"hf://acme/support{place}.tblend").labels[1] == "__label__billing"


def test_the_cache_serves_a_commit_and_an_offline_machine(hub, monkeypatch):
    textblend.load("hf://acme/support@v2/tickets.tblend")
    hub.asked.clear()
    assert textblend.load(f"hf://acme/support@{COMMIT}/tickets.tblend").predict("card") == "billing"
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert textblend.load("hf://acme/support@v2/tickets.tblend").predict("card") == "billing"
    with pytest.raises(ModelFileError, match="not in the cache, and the Hub cannot be reached"):
        textblend.load("hf://acme/support/en/small.tblend")
    assert not hub.asked


@pytest.mark.parametrize(
    ("path", "reason", "asks"),
    [
        ("acme/support/en/small.tblend", "No such file", False),
        ("hf://acme/support", "write it as hf://owner/repo", False),
        ("hf://acme/support@/m.tblend", "write it as", False),
        ("hf://acme/support/en/", "write it as", False),
        ("hf://acme/support/../m.tblend", "a part of it", False),
        ("hf://acme/support@..%2Fx/m.tblend", "a part of it", False),
        ("hf://acme/sup port/m.tblend", "Repo id must", False),
        ("hf://acme/secret/m.tblend", "the Hub has no such repository", True),
        ("hf://acme/gated/m.tblend", "the repository is gated", True),
        ("hf://acme/support@v9/m.tblend", "the repository has no such revision", True),
        ("hf://acme/support/m.tblend", "the repository has no such file", True),
        ("hf://acme/support/README.md", "it is not a textblend model file", True),
    ],
)
def test_a_failure_names_the_reference_and_the_reason(hub, path, reason, asks):
    with pytest.raises(ModelFileError) as raised:
        textblend.load(path)
    assert str(raised.value).startswith(f"Cannot load {path}: {reason}")
    assert bool(hub.asked) == asks


def test_a_missing_client_is_named(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ModelFileError, match="pip install huggingface-hub"):
        textblend.load("hf://acme/support@v2/tickets.tblend")


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_commands_take_a_reference(hub):
    reference = "hf://acme/support/en/small.tblend"
    assert json.loads(run(f"predict {reference} --text card").stdout)["label"] == "billing"
    assert json.loads(run(f"info {reference} --json").stdout)["task"] == "single"
    assert run(f"ensemble {reference} tickets.tblend -o both.tblend").exit_code == 0
    assert textblend.load("both.tblend").predict("card") == "billing"


@pytest.mark.parametrize(
    "line",
    [
        "info {}",
        "ensemble tickets.tblend {} -o out.tblend",
        "train rows.csv --from {} -o out.tblend",
        "evaluate tickets.tblend rows.csv --report out.html --against {}",
    ],
)
def test_a_command_asks_the_hub_and_reports_its_answer(hub, line):
    failed = run(line.format("hf://acme/support/m.tblend"))
    assert (failed.exit_code, failed.stdout) == (1, "")
    assert "Error: Cannot load hf://acme/support/m.tblend: the repository has no" in failed.stderr
