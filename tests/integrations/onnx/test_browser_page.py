"""examples/browser in headless Chromium, against Python's answers."""

import os
import random
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from doc_pages import arguments_of
from exporting import CHECKOUT, FRAGMENTS, TEXTS, network, student
from integrations.server.bars import assert_bars_show_their_values
from integrations.server.serving import toy_model
from typer.testing import CliRunner

from textblend.cli.app import app
from textblend.integrations.onnx.export import export_model

EXAMPLE = CHECKOUT / "examples" / "browser"
LABELS = ["<img src=x>", "退款", "other"]
SHORT_TEXTS = TEXTS[3:9]  # none is plain ASCII
CLASSIFY = """async ([folder, texts]) => {
    const classify = await (await import("./classifier.js")).loadClassifier(folder);
    const results = [];
    for (const text of texts) results.push(await classify(text));
    return results;
}"""
MODELS = {
    "single": lambda: abstaining_on_half(student(labels=[10, 2, 1])),
    "multi": lambda: student("multi", thresholds=[0.5, 0.3, 0.6]),
    "score": lambda: student("score"),
    "bilstm": lambda: network("bilstm"),
    "on-lstm": lambda: network("on-lstm", direction="backward"),
    "vdcnn": lambda: network("vdcnn"),
}


def abstaining_on_half(model):
    return model.abstaining(threshold=np.median(model.predict_proba(SHORT_TEXTS).max(axis=1)))


def documented(program):
    """Its arguments, in the docs' steps for the page."""
    [arguments] = arguments_of(program, "shipping.md", "In a browser")
    return arguments


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not (shutil.which("chromium") and (EXAMPLE / "node_modules").is_dir()):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("needs chromium, and `npm ci` in examples/browser")
    folder = tmp_path_factory.mktemp("checkout") / EXAMPLE.relative_to(CHECKOUT)
    folder.mkdir(parents=True)
    for name in ("index.html", "page.js", "classifier.js", "node_modules"):
        (folder / name).symlink_to(EXAMPLE / name)
    return folder


@pytest.fixture(scope="module")
def address(site):
    """The documented web server, on a free port."""
    command = [sys.executable, "-u", *documented("python"), "0"]
    with subprocess.Popen(
        command, cwd=site, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
        finally:
            server.kill()


@pytest.fixture(scope="module")
def page(address):
    """The page, opened before there is a model. It may ask nothing of any other site."""
    from playwright.sync_api import sync_playwright

    requests, only_loopback = [], "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-gpu", "--no-proxy-server", only_loopback],
        )
        page = browser.new_page(viewport={"width": 360, "height": 640})
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        yield page
        browser.close()
    assert all(url.startswith(address) for url in requests)


def wait_for_answer(page, answer):
    from playwright.sync_api import expect

    expect(page.locator("#answer")).to_contain_text(answer, timeout=60_000)


def test_it_asks_for_a_model_and_then_classifies_as_one_types(page, site, monkeypatch):
    wait_for_answer(page, "textblend export MODEL")
    model = abstaining_on_half(student(labels=LABELS))
    model.save(site.parents[1] / "tickets.tblend")
    monkeypatch.chdir(site)
    assert CliRunner().invoke(app, documented("textblend"), catch_exceptions=False).exit_code == 0
    page.reload()
    wait_for_answer(page, "Type a text.")
    by_answer = {model.predict(text): text for text in SHORT_TEXTS}
    assert None in by_answer and len(by_answer) > 1
    for label, text in by_answer.items():
        page.fill("#text", "")
        wait_for_answer(page, "Type a text.")
        page.locator("#text").press_sequentially(text)
        wait_for_answer(page, label or "No label")
        names, values = zip(*model.abstaining().predict_top(text, 3), strict=True)
        assert page.locator("li bdi").all_text_contents() == list(names)
        shown = page.locator("progress").evaluate_all("bars => bars.map(bar => bar.value)")
        assert shown == pytest.approx(values, abs=1e-5)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("kind", MODELS)
def test_the_browser_gives_pythons_answers(kind, page, site):
    model, rng = MODELS[kind](), random.Random(0)
    texts = [*TEXTS, *("".join(rng.choices(FRAGMENTS, k=rng.randrange(30))) for _ in range(40))]
    export_model(model, site / kind)
    results = page.evaluate(CLASSIFY, [kind, texts])
    values = [{row["label"]: row["value"] for row in result["ranked"]} for result in results]
    found = [[row[label] for label in model.labels] for row in values]
    np.testing.assert_allclose(found, model.outputs(texts), atol=2e-5)
    if model.task != "score":
        given = [[row["label"] for row in result["given"]] for result in results]
        expected = model.predict(texts)
        if model.task == "single":
            expected = [[] if label is None else [label] for label in expected]
        assert given == expected


def open_with(model, page, site, age=0):
    """Export the model as if `age` seconds ago, and reload the page."""
    export_model(model, site / "model")
    for path in (site / "model").iterdir():
        os.utime(path, (time.time() - age,) * 2)
    page.reload()
    wait_for_answer(page, "Type a text.")


def test_a_reload_shows_the_latest_export(page, site):
    # A browser keeps an old file for longer. The last export is an older one that was put back.
    for label, age in ("first", 10**6), ("second", 0), ("restored", 10**7):
        open_with(toy_model(labels=["other", label, "delivery"]), page, site, age)
        page.fill("#text", "card")
        page.wait_for_selector("li")
        assert page.text_content("#answer") == label


def test_a_long_paste_is_kept_whole_and_never_answered_in_part(page, site):
    open_with(toy_model(), page, site)
    text = " " * 100_000 + "card"
    page.focus("#text")
    page.keyboard.insert_text(text)
    assert len(page.input_value("#text")) == len(text)
    wait_for_answer(page, "has 100,004 characters")
    page.fill("#text", text[4:])
    wait_for_answer(page, "billing")


def test_an_empty_bar_looks_empty_in_light_and_dark(page, site):
    open_with(toy_model(), page, site)
    for text, label in ("card", "billing"), ("hello", "other"):
        page.fill("#text", text)
        wait_for_answer(page, label)
        assert_bars_show_their_values(page)
