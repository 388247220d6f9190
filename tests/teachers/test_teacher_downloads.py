"""The real Hub client, against a stand-in for the Hub on loopback."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import huggingface_hub
import pytest
import torch
from teacher_folders import WORDS, bert, opened, output, pooling_files, save
from tiny_bert import tokeniser_of
from transformers import AutoModel, AutoTokenizer

from textblend.distil.teaching import default_teacher
from textblend.errors import TeacherError
from textblend.progress import Reporter
from textblend.teachers.encoder_loading import ENGLISH, MULTILINGUAL
from textblend.training.clock import Clock

MAIN = "c0" * 20
PINNED = {
    ENGLISH: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}
CLS = pooling_files(pooling_mode_cls_token=True)
FILE = re.compile(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
API = re.compile(r"/api/models/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+)(/.+)?)?")


class Hub(BaseHTTPRequestHandler):
    """Serves `server.folders`, which has a folder for each repository and commit."""

    def do_HEAD(self):
        path = urlsplit(self.path).path
        self.server.asked.append(path)
        status, headers, body = (503, {}, b"") if self.server.is_down else self.answer(path)
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def answer(self, path):
        if api := API.fullmatch(path):
            name, kind, revision, file = api.groups()
        elif found := FILE.fullmatch(path):
            name, revision, file = found.groups()
        else:
            return 404, {}, b""
        commit = self.server.main if revision in (None, "main") else revision
        self.server.main = self.server.next_main
        if not (folder := self.server.folders.get((name, commit))):
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        paths = filter(lambda path: path.is_file(), folder.rglob("*"))
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        if file in files:
            tag = hashlib.sha1(files[file]).hexdigest()
            return 200, {"X-Repo-Commit": commit, "ETag": f'"{tag}"'}, files[file]
        if file:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        listing = {"id": name, "sha": commit, "siblings": [{"rfilename": key} for key in files]}
        if kind == "tree":
            listing = [
                {
                    "type": "file",
                    "path": key,
                    "size": len(data),
                    "oid": hashlib.sha1(data).hexdigest(),
                }
                for key, data in files.items()
            ]
        return 200, {}, json.dumps(listing).encode()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch, use_hub_at):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folders, server.asked, server.is_down = {}, [], False
        server.main = server.next_main = MAIN
        address = f"http://127.0.0.1:{server.server_port}"
        use_hub_at(address)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def publish(hub, folder, name, commit=MAIN, **options):
    hub.folders[name, commit] = folder
    return save(folder, **options)


def vector(name):
    return opened(name)[0].word_vectors(["refund"])[0]


def test_a_cached_teacher_asks_the_network_nothing(hub, tmp_path):
    """transformers asks the Hub about a tokeniser of over 100,000 tokens, like the default's."""
    config = bert()
    config.vocab_size = 100_100
    publish(hub, tmp_path / "e", "acme/large", config=config)
    tokeniser_of([*WORDS, *(f"w{n}" for n in range(100_000))]).save_pretrained(tmp_path / "e")
    assert "Downloading" in opened("acme/large")[1]
    hub.asked.clear()
    assert opened("acme/large")[1] == ""
    assert hub.asked == []


def test_a_download_brings_the_pooling_and_one_copy_of_the_weights(hub, dataset, tmp_path):
    spare = dict.fromkeys(["pytorch_model.bin", "onnx/model.onnx", "modeling.py"], "")
    model = publish(hub, tmp_path / "e", "acme/cls", files=CLS | spare)
    for _ in range(2):
        torch.testing.assert_close(vector("acme/cls"), output(model, "refund")[0])
    assert not any(path.endswith(tuple(spare)) for path in hub.asked)
    saved = opened("acme/cls", dataset)[0].export()
    assert saved.info()["sizes"]["encoder"] == "acme/cls"
    saved.save(tmp_path / "t.tblend")
    assert str(tmp_path).encode() not in (tmp_path / "t.tblend").read_bytes()


@pytest.mark.parametrize(("name", "text"), [(ENGLISH, "refund please"), (MULTILINGUAL, "请退款")])
def test_a_change_upstream_leaves_the_default_teachers_alone(hub, name, text, tmp_path):
    model = publish(hub, tmp_path / "pinned", name, PINNED[name])
    publish(hub, tmp_path / "main", name, config=bert(hidden_act="relu"))
    expected = output(model, "refund").mean(dim=0)
    torch.testing.assert_close(vector(default_teacher([text], Clock(1e6, Reporter()))), expected)
    hub.asked.clear()
    torch.testing.assert_close(vector(default_teacher([text], Clock(1e6, Reporter()))), expected)
    torch.testing.assert_close(vector(name), expected)
    assert hub.asked == []


def test_a_default_teacher_that_transformers_cached_needs_no_network(hub, tmp_path):
    publish(hub, tmp_path / "e", ENGLISH, PINNED[ENGLISH], files=pooling_files())
    for loader in (AutoModel, AutoTokenizer):
        loader.from_pretrained(ENGLISH, revision=PINNED[ENGLISH])
    hub.asked.clear()
    assert opened(ENGLISH)[1] == ""
    assert hub.asked == []


def test_a_teacher_that_transformers_cached_gets_its_pooling_once_it_can(hub, tmp_path):
    model = publish(hub, tmp_path / "e", "acme/cls", files=CLS)
    for loader in (AutoModel, AutoTokenizer):
        loader.from_pretrained("acme/cls")
    hub.is_down = True
    assert "cannot be reached" in opened("acme/cls")[1]
    hub.is_down = False
    torch.testing.assert_close(vector("acme/cls"), output(model, "refund")[0])


def test_an_interrupted_download_is_finished_and_never_used_in_part(hub, tmp_path):
    model = publish(hub, tmp_path / "e", "acme/cls", files=CLS)
    opened("acme/cls")
    for name in CLS:
        for file in (tmp_path / "cache").glob(f"*/snapshots/*/{name}"):
            file.unlink()
    hub.is_down = True
    with pytest.raises(TeacherError, match="--teacher bilstm"):
        opened("acme/cls")
    hub.is_down = False
    torch.testing.assert_close(vector("acme/cls"), output(model, "refund")[0])


def test_a_push_during_a_download_does_not_mix_two_commits(hub, tmp_path):
    model = publish(hub, tmp_path / "listed", "acme/moving")
    hub.next_main = "d1" * 20
    publish(hub, tmp_path / "pushed", "acme/moving", hub.next_main, files=CLS)
    torch.testing.assert_close(vector("acme/moving"), output(model, "refund").mean(dim=0))
    assert not any("/tree/" + hub.next_main in path for path in hub.asked)


def test_an_unknown_name_is_a_plain_error(hub):
    with pytest.raises(TeacherError, match="no such folder, and no such model"):
        opened("acme/unheard-of")
