"""examples/browser and the npm package in Chromium and Firefox, against Python's answers."""

import json
import os
import re
import shutil
import subprocess
import sys
import time

import browsers
import pytest
from doc_pages import arguments_of
from integrations.server.bars import assert_bars_show_their_values
from integrations.server.serving import toy_model
from npm_packages import fresh_clone, npm
from package_models import ANSWERS, MODELS, TEXTS, abstaining_on_half, assert_answers_as_python
from runtime.students import make_model

SHORT_TEXTS = ["Tôi muốn hủy", "Straße İade", "包裹迟到了", "환불해 주세요", "late", "my card"]
WAIT_FOR = """async (wanted) => {
    const answer = document.getElementById("answer"), end = Date.now() + 20_000;
    while (!answer.textContent.includes(wanted) && Date.now() < end) {
        await new Promise((resolve) => setTimeout(resolve, 10));
    }
    return answer.textContent;
}"""
PASTE = """(text) => {
    const input = document.getElementById("text");
    input.value = text;
    input.dispatchEvent(new Event("input"));
    return document.getElementById("answer").textContent;
}"""
ROWS = """() => [...document.querySelectorAll("li")].map(({ className, children }) =>
    [children[0].textContent, children[2].value, className === "given"])"""
WORKER = f"""
import {{ load }} from "./node_modules/textblend/src/index.js";
onmessage = ({{ data: [url, texts] }}) =>
    load(url).then((model) => ({ANSWERS})(model, texts)).then(postMessage, reportError);
"""
IN_A_WORKER = """([url, texts]) => new Promise((resolve, reject) => {
    const worker = new Worker("worker.js", { type: "module" });
    worker.onmessage = ({ data }) => (worker.terminate(), resolve(data));
    worker.onerror = ({ message }) => reject(new Error(message));
    worker.postMessage([url, JSON.parse(texts)]);
})"""
IN_THE_PAGE = f"""async ([url, texts]) =>
    ({ANSWERS})(await (await import("textblend")).load(url), JSON.parse(texts))"""


def documented(program):
    """Its arguments, in the docs' steps for the page."""
    [arguments] = arguments_of(program, "shipping.md", "In a browser")
    return arguments


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = fresh_clone(tmp_path_factory.mktemp("checkout")) / documented("cd")[0]
    npm(*documented("npm"), cwd=folder)
    (folder / "worker.js").write_text(WORKER)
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


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def page(request, address):
    with getattr(browsers, request.param)(address) as page:
        yield page


def wait_for_answer(page, answer):
    assert answer in page.evaluate(WAIT_FOR, answer)


def save(model, path, age=0):
    """Save the model as if `age` seconds ago."""
    model.save(path)
    os.utime(path, (time.time() - age,) * 2)


def open_with(model, page, site, age=0):
    save(model, site / "model.tblend", age)
    page.evaluate(PASTE, "")  # Firefox keeps the text through a reload
    page.reload()
    wait_for_answer(page, "Type a text.")


def test_it_asks_for_a_model_and_then_classifies_as_one_types(page, site):
    original, copy = (site / name for name in documented("cp"))
    copy.unlink(missing_ok=True)
    page.reload()
    wait_for_answer(page, "status 404. In this page's folder")
    labels = ["<img src=x>", "退款", "a_label_too_long_for_one_line_" * 2]
    model = abstaining_on_half(make_model(labels=labels), SHORT_TEXTS)
    model.save(original)
    shutil.copy(original, copy)
    page.reload()
    wait_for_answer(page, "Type a text.")
    by_answer = {model.predict(text): text for text in SHORT_TEXTS}
    assert None in by_answer and len(by_answer) > 1
    for label, text in by_answer.items():
        assert page.evaluate(PASTE, " \n") == "Type a text."
        assert page.evaluate(ROWS) == []
        page.type("#text", text)
        wait_for_answer(page, label or "No label")
        assert page.evaluate(ROWS) == [
            [name, pytest.approx(value, abs=1e-5), name == label]
            for name, value in model.predict_top(text, 3)
        ]
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 320


def test_it_shows_several_labels_a_score_and_the_label_zero(page, site):
    open_with(model := toy_model("multi"), page, site)
    assert page.evaluate(PASTE, "card parcel") == ", ".join(model.predict("card parcel"))
    assert [is_given for *_, is_given in page.evaluate(ROWS)] == [True, True, False]
    open_with(model := toy_model("score"), page, site)
    assert page.evaluate(PASTE, "card") == f"rating: {model.predict('card'):.4g}"
    open_with(toy_model(labels=[2, 0, 1]), page, site)
    assert page.evaluate(PASTE, "card") == "0"


def test_a_reload_shows_the_latest_model(page, site):
    # A browser keeps an old file for longer. The last model is an older one that was put back.
    for label, age in ("first", 10**6), ("second", 0), ("restored", 10**7):
        open_with(toy_model(labels=["other", label, "delivery"]), page, site, age)
        assert page.evaluate(PASTE, "card") == label


def test_a_long_paste_is_read_to_its_end(page, site):
    open_with(toy_model(), page, site)
    assert page.evaluate(PASTE, " " * 100_000 + "card") == "billing"


def test_an_empty_bar_looks_empty_in_light_and_dark(page, site):
    if not hasattr(page, "emulate_media"):
        pytest.skip("Firefox cannot be told to change its colour scheme")
    open_with(toy_model(), page, site)
    for text, label in ("card", "billing"), ("hello", "other"):
        assert page.evaluate(PASTE, text) == label
        assert_bars_show_their_values(page)


@pytest.mark.parametrize(
    ("run", "kinds"),
    [(IN_THE_PAGE, MODELS), (IN_A_WORKER, ["format2", "replacement character"])],
    ids=["page", "worker"],
)
def test_the_package_gives_pythons_answers(run, kinds, page, site, request):
    # Each model replaces the last, whose age would let a browser keep it for days.
    path = site / f"{request.node.callspec.id}.tblend"
    for n, kind in enumerate(kinds):
        save(model := MODELS[kind](), path, age=10**7 - 10 * n)
        found = page.evaluate(run, [path.name, json.dumps(TEXTS)])
        assert_answers_as_python(json.loads(found), model)
