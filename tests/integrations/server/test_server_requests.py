"""What the server refuses, counts and keeps doing while it is busy."""

import http.client
import json
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from serving import CHUNKED, JSON, PATIENCE, chunks, finish, serving, toy_model

from textblend.data.writers.columns import PredictionFields
from textblend.inference.ensemble import ensemble_model
from textblend.integrations.server.protocol import StringCounter
from textblend.runtime.table_model import TableModel


@pytest.fixture(scope="module")
def client():
    with serving(max_body=20_000, max_batch=3, max_explained=50) as client:
        yield client


def metrics(client):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(client.ask("GET", "/metrics")[1])
        for sample in family.samples
    }


def wait_for(client, key, value):
    deadline = time.monotonic() + PATIENCE
    while metrics(client).get(key) != value:
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/predict", b"", 400, "not JSON"),
        ("/predict", b'{"texts": ["a"', 400, "column 15"),
        ("/predict", b'{"texts": ["caf\xe9"]}', 400, "not UTF-8, at byte 15"),
        ("/predict", b"[" * 19_000, 400, "nested too deeply"),
        ("/predict", b'{"texts": ["a\nb"]}', 400, "not JSON"),
        ("/predict", b'{"texts": []} []', 400, "not JSON"),
        ("/predict", b"9" * 5000, 400, "number that is too long"),
        ("/predict", b'["a"]', 422, "must be an object"),
        ("/predict", b'{"text": "a"}', 422, "texts: Field required. text: Extra"),
        ("/predict", b'{"texts": "a"}', 422, "texts: Input should be a valid list"),
        ("/predict", b'{"texts": ["a", null]}', 422, "texts[1]: Input should be a valid string"),
        ("/predict", b'{"texts": [NaN]}', 422, "texts[0]"),
        ("/predict", b'{"texts": [], "\\ud800": 1}', 422, "A key"),
        ("/predict", b'{"texts": [], "%s": 1}' % (b"k" * 9000), 422, "kkk: Extra"),
        ("/predict", b'{"texts": ["a", "b", "c", "d"]}', 413, "at most 3 texts"),
        ("/explain", b'{"texts": ["a", "b", "c", "d"]}', 413, "at most 3 texts"),
        ("/explain", b'{"texts": ["%s", "b"]}' % (b"a" * 50), 413, "50 characters in all"),
        ("/explain", b'{"texts": [], "top": 0}', 422, "top: Input should be greater"),
        ("/explain", b'{"texts": [], "label": true}', 422, "label: Input should be"),
        ("/explain", b'{"texts": [], "label": "\\ud800"}', 404, "It has 'other', 'billing'"),
        ("/health", b"{}", 405, "only GET"),
        ("/classify", b"{}", 404, "POST to /predict"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_what_is_wrong(client, path, body, status, words):
    found, answer = client.ask("POST", path, body)
    assert found == status and words in answer["detail"] and len(answer["detail"]) < 300


@pytest.mark.parametrize(
    ("start", "value", "end", "status", "words"),
    [
        (b'{"texts": [', b"[0]", b"]}", 422, "texts[0]"),
        (b'{"texts": ["a", ', b"{}", b"]}", 422, "texts[1]"),
        (b'{"texts": [', b"1.5", b"]}", 422, "texts[0]"),
        (b'{"texts": [', b"[" * 100 + b"]" * 100, b"]}", 422, "texts[0]"),
        (b'{"texts": [], "label": [', b"[]", b"]}", 422, "label"),
        (b'{"texts": [], "more": [', b"[]", b"]}", 422, "more"),
        (b'{"texts": [', b"[]", b'], "texts": []}', 422, "texts[0]"),
        (b"[", b"[]", b"]", 422, "object"),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.parametrize("path", ["/predict", "/explain"])
def test_a_large_body_of_the_wrong_shape_is_refused_without_being_built(
    path, start, value, end, status, words
):
    """Building it is what holds up other requests, and memory shows that better than a clock."""
    body = start + b",".join([value] * (500_000 // len(value))) + end
    with serving() as client:
        client.post("/predict", texts=1)
        tracemalloc.start()
        try:
            found, answer = client.ask("POST", path, body)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert found == status and words in answer["detail"]
    assert peak < 6 * len(body)  # a few copies of the body; its values take 10 to 45 times as much


def test_a_large_body_is_read_as_a_small_one_is():
    texts = ["card \ud83e", "\\ud83e \\\udc00", "🦆 parcel", '[0], {"a": 1}']
    bodies = [
        json.dumps({"texts": texts, "label": "billing", "top": 1.0}),
        json.dumps({"texts": texts, "label": None, "top": 2}).replace("d83e", "D83E"),
        json.dumps({"texts": texts, "top": 0}),
        json.dumps({"text": "card"}),
        str({"texts": ["card"]}),
        '{"texts": ["card"',
    ]
    with serving() as client:
        small, large = (
            [client.ask("POST", "/explain", body + padding) for body in bodies]
            for padding in ("", " " * 100_000)
        )
    assert small[:3] == large[:3]
    assert [s for s, _ in small] == [s for s, _ in large] == [200, 200, 422, 422, 400, 400]


def test_a_short_request_to_explain_does_not_wait_for_all_of_a_long_one(monkeypatch):
    gate, explain, seen = threading.Event(), TableModel.explain, []

    def slow(self, text, label=None):
        assert gate.wait(PATIENCE)
        seen.append(text)
        return explain(self, text, label)

    monkeypatch.setattr(TableModel, "explain", slow)
    with serving() as client, ThreadPoolExecutor() as pool:
        for n_open, texts in enumerate([["card"] * 200, ["parcel"]], 1):
            pool.submit(client.post, "/explain", texts=texts)
            wait_for(client, ("textblend_open_requests",), n_open)
        gate.set()
    assert seen.count("card") == 200 and seen[-1] == "card" and "parcel" in seen


def test_only_plain_json_is_read(client):
    body = '\ufeff{"texts": []}'.encode()
    for headers in ({}, {"Content-Type": "text/plain"}, JSON | {"Content-Encoding": "gzip"}):
        assert client.ask("POST", "/predict", body, headers)[0] == 415
    headers = {"Content-Type": "Application/JSON; charset=utf-8"}
    assert client.ask("POST", "/predict", body, headers) == (200, {"predictions": []})


@pytest.mark.parametrize("label", ["billing", "счёт 🦆"])
def test_an_answer_is_ascii_whatever_the_labels(label):
    with serving(toy_model(labels=["other", label, "delivery"])) as client:
        connection = http.client.HTTPConnection("127.0.0.1", client.port, timeout=PATIENCE)
        with closing(connection):
            connection.request("POST", "/predict", '{"texts": ["card", " "]}', JSON)
            body = connection.getresponse().read().decode("ascii")
    assert json.loads(body)["predictions"][0]["label"] == label
    assert body == json.dumps(json.loads(body))


def test_a_request_at_the_limits_is_answered(client):
    fields = {"texts": ['"a", "b\\', '\\"' * 10, ""], "label": "other", "top": 1.0}
    body = json.dumps(fields).encode().ljust(20_000)
    for sent in (body, iter([body[:15], body[15:]])):
        status, answer = client.ask("POST", "/explain", sent)
        assert status == 200 and [row["text"] for row in answer["explanations"]] == fields["texts"]
    assert client.ask("POST", "/explain", iter([body, b" "]))[0] == 413


@pytest.mark.parametrize(
    ("header", "start", "flag"),
    [
        ("Content-Length: 20001", b"", "--max-body"),
        (CHUNKED, chunks(b'{"texts": ["', *[b"a" * 1000] * 20), "--max-body"),
        ("Content-Length: 9000", b'{"texts": [' + b'"a", ' * 7, "--max-batch"),
        (CHUNKED, chunks(b'{"texts": [', *[b'"a", '] * 7), "--max-batch"),
    ],
    ids=["size", "chunked size", "batch", "chunked batch"],
)
def test_limits_refuse_a_body_that_has_not_ended(client, header, start, flag):
    status, answer = finish(client.begin(header, body=start))
    assert status == 413 and flag in answer["detail"]


def test_a_body_that_is_too_large_is_counted_under_its_route():
    with serving(max_body=100) as client:
        for body in (b" " * 101, iter([b" " * 101])):
            assert client.ask("POST", "/predict", body)[0] == 413
        wait_for(client, ("textblend_requests_total", "/predict", "413"), 2)


def test_a_client_that_sends_everything_first_still_gets_its_refusal(client):
    assert client.post("/predict", texts=["a" * 10_000_000])[0] == 413


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.lists(st.text('"\\a,é')), st.lists(st.integers(0, 60)))
def test_strings_are_counted_wherever_the_body_is_cut(texts, cuts):
    body, counter = json.dumps(texts, ensure_ascii=False).encode(), StringCounter()
    counts = [counter.add(body[start:end]) for start, end in pairwise([0, *sorted(cuts), None])]
    assert max(counts) == counts[-1] == len(texts)


def test_the_token_guards_the_model_and_the_metrics():
    guarded = [("POST", "/predict"), ("POST", "/explain"), ("POST", "/try"), ("GET", "/metrics")]
    with serving(token="s3cret") as client:
        for sent in (
            "",
            "Bearer",
            "Bearer s3cre",
            "Bearer s3crét",
            "Basic s3cret",
            "bearer s3cret",
        ):
            headers = JSON | {"Authorization": sent}
            found = {client.ask(*route, '{"texts": []}', headers)[0] for route in guarded}
            assert found == {200 if sent == "bearer s3cret" else 401}
        assert finish(client.begin("Content-Length: 100"))[0] == 401
        for path in ("/", "/docs", "/openapi.json", "/health"):
            status, answer = client.ask("GET", path)
            assert status == 200 and "billing" not in str(answer) and "s3cret" not in str(answer)


def test_a_wrong_token_is_told_apart_from_a_missing_one():
    with serving(token="s3cret") as client:
        missing, wrong = (
            client.ask("GET", "/metrics", headers=headers)[1]["detail"]
            for headers in ({}, {"Authorization": "Bearer other"})
        )
    assert "Send the server's token" in missing and "is wrong" in wrong


def test_metrics_count_requests_under_a_few_names():
    with serving(toy_model().abstaining(threshold=0.9)) as client:
        client.post("/predict", texts=["card", "hello", "parcel"])
        client.post("/predict", texts=1)
        client.post("/explain", texts=["card"])
        for n in range(3):
            client.ask(f"VERB{n}", f"/path{n}?query={n}")
            client.ask("GET", f"/static-offline-docs/{n}")
        found = metrics(client)
    requests = {key[1:]: n for key, n in found.items() if key[0] == "textblend_requests_total"}
    assert requests == {
        ("/predict", "200"): 1,
        ("/predict", "422"): 1,
        ("/explain", "200"): 1,
        ("other", "404"): 6,
    }
    assert found["textblend_request_seconds_count", "/predict"] == 2
    assert found["textblend_texts_total", "/predict"] == 3
    assert found["textblend_abstained_texts_total",] == 1


def test_a_stalled_body_gives_up_its_place():
    with serving(max_open=1, body_seconds=0.2) as client:
        assert finish(client.admitted(100))[0] == 408
        assert client.post("/predict", texts=[])[0] == 200


@pytest.mark.parametrize("is_student", [True, False])
def test_a_busy_model_leaves_health_checks_alone_and_sheds_load(is_student, monkeypatch):
    model = toy_model() if is_student else ensemble_model([toy_model()] * 2, [0.5, 0.5])
    text = "card " * (3000 if is_student else 1)
    gate, predict, seen = threading.Event(), PredictionFields.predict, []

    def slow(self, texts):
        seen.append(texts)
        assert gate.wait(PATIENCE)
        return predict(self, texts)

    monkeypatch.setattr(PredictionFields, "predict", slow)
    with serving(model, max_open=3) as client, ThreadPoolExecutor() as pool:
        try:
            waiting = [pool.submit(client.post, "/predict", texts=[text]) for _ in range(2)]
            wait_for(client, ("textblend_open_requests",), 2)
            body = json.dumps({"texts": [text]}).encode()
            with client.admitted(len(body)) as leaving:
                leaving.sendall(body)
                assert client.post("/predict", texts=[text])[0] == 503
            assert client.ask("GET", "/health") == (200, {"status": "ok"})
            with client.connect() as probe:
                probe.sendall(b"HEAD /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
                assert probe.recv(100).startswith(b"HTTP/1.1 200")
            assert not any(future.done() for future in waiting)
        finally:
            gate.set()
        assert {future.result()[1]["predictions"][0]["label"] for future in waiting} == {"billing"}
        wait_for(client, ("textblend_requests_total", "/predict", "499"), 1)
        assert len(seen) == 2


def test_a_model_that_cannot_explain_says_so():
    with serving(ensemble_model([toy_model()] * 2, [0.5, 0.5])) as client:
        status, answer = client.post("/explain", texts=["card"])
        assert status == 404 and "architecture is ensemble" in answer["detail"]
        assert "/explain" not in client.ask("GET", "/openapi.json")[1]["paths"]


def test_a_failure_is_counted_and_keeps_its_cause_private(client, monkeypatch):
    monkeypatch.setattr(PredictionFields, "predict", lambda *_: 1 / 0)
    status, answer = client.post("/predict", texts=["card"])
    assert (status, answer) == (500, {"detail": "The server failed. Its log says why."})
    assert metrics(client)["textblend_requests_total", "/predict", "500"] == 1
