"""The server's pages, in a real browser."""

import os
import shutil
import threading

import pytest
from bars import assert_bars_show_their_values
from playwright.sync_api import expect, sync_playwright
from serving import PATIENCE, in_thread, serving, toy_model
from typer.testing import CliRunner

from textblend import Model
from textblend.cli.app import app
from textblend.inference.ensemble import ensemble_model
from textblend.integrations.server import process

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def page():
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    chromium = shutil.which("chromium") or stop("needs chromium on the PATH")
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=[only_loopback, "--no-proxy-server"]
        )
        yield browser.new_page()
        browser.close()


def test_the_pages_keep_text_as_text_and_use_no_other_host(page):
    model = toy_model(labels=["other", MARKUP, "delivery"]).abstaining(threshold=0.9)
    text, requested = f"🦆🦆 {MARKUP} card 包裹", []
    page.on("request", lambda request: requested.append(request.url))
    with serving(model, token="s3cret") as client:
        page.goto(client.url)
        page.fill("#text", text)
        page.fill("#token", "s3cret")  # which appears once the server has asked for it
        expect(page.locator("#answer .given")).to_have_text(f"{MARKUP}97.6%")
        assert page.text_content("#phrases") == text and page.text_content("#label") == MARKUP
        assert page.locator("#phrases mark").all_text_contents() == ["card"]
        assert page.locator("img").count() == 0
        page.fill("#text", "hello")
        expect(page.locator("#answer")).to_contain_text("not sure enough")
        page.click("a")
        expect(page.locator(".opblock-summary-path").first).to_have_text("/predict")
    assert all(url.startswith((f"{client.url}/", "data:")) for url in requested)


@pytest.mark.parametrize(
    ("task", "shown"), [("multi", "billing88.1%delivery88.1%"), ("score", "Score5")]
)
def test_the_page_shows_the_other_tasks(page, task, shown):
    with serving(toy_model(task)) as client:
        page.goto(client.url)
        page.fill("#text", "card parcel")
        expect(page.locator("#answer")).to_contain_text(shown)
        assert "".join(page.locator("#answer .given").all_text_contents()) == shown


def answer_to(page, text, part):
    page.fill("#text", text)
    expect(page.locator("#answer")).to_contain_text(part)
    return page.locator("#answer div").all_text_contents()


def test_the_page_ranks_the_labels_even_where_the_model_abstains(page):
    with serving(toy_model().abstaining(threshold=0.9)) as client:
        page.goto(client.url)
        assert answer_to(page, "card", "97.6%") == ["billing97.6%", "other1.8%", "delivery0.7%"]
        assert_bars_show_their_values(page)
        shown = answer_to(page, "hello", "not sure enough")
        assert shown == ["other57.6%", "billing21.2%", "delivery21.2%"]
        assert page.locator("#answer .given").count() == 0


def test_the_page_names_the_model_but_not_its_folder(page, tmp_path, monkeypatch):
    def look(server, listener, on_ready):
        with in_thread(server, listener) as client:
            page.goto(client.url)
            answer_to(page, "card", "billing")
            assert "tickets-v2.tblend · cnn · one of 3 labels" in page.inner_text("body")
            assert tmp_path.name not in page.content()

    toy_model().save(path := tmp_path / "tickets-v2.tblend")
    monkeypatch.delenv("TEXTBLEND_TOKEN", raising=False)
    monkeypatch.setattr(process, "run", look)
    done = CliRunner().invoke(app, ["serve", str(path), "--port", "0"], catch_exceptions=False)
    assert done.exit_code == 0


def test_an_earlier_answer_does_not_stand_while_the_server_is_slow(page, monkeypatch):
    gate, outputs = threading.Event(), Model.outputs

    def slow(self, texts):
        assert texts != ["parcel"] or gate.wait(PATIENCE)
        return outputs(self, texts)

    monkeypatch.setattr(Model, "outputs", slow)
    with serving(ensemble_model([toy_model()] * 2, [0.5, 0.5])) as client:
        try:
            page.goto(client.url)
            answer_to(page, "card", "billing97.6%")
            page.fill("#text", "parcel")
            assert page.locator(":not([aria-busy=true]) > #answer div").count() == 0
            expect(page.get_by_role("status")).to_contain_text("Waiting")
            assert "billing" not in page.inner_text("main")
        finally:
            gate.set()
        expect(page.locator("#answer")).to_contain_text("delivery97.6%")
        assert "Waiting" not in page.inner_text("main") and not page.inner_text("#problem")
        assert page.locator("[aria-busy=true]").count() == 0


def test_a_wrong_token_is_called_wrong(page):
    with serving(token="s3cret") as client:
        page.goto(client.url)
        page.fill("#text", "card")
        expect(page.locator("#problem")).to_contain_text("Enter the server's token")
        for token in "other", "пароль":
            with page.expect_response(lambda response: response.status == 401):
                page.fill("#token", token)
            expect(page.locator("#problem")).to_contain_text("wrong")


def test_the_page_says_why_a_long_text_has_no_phrases(page):
    with serving(max_explained=10) as client:
        page.goto(client.url)
        answer_to(page, "my card was charged", "billing")
        assert "at most 10 characters" in page.inner_text("#problem")


def test_a_long_label_has_most_of_a_phones_width(page):
    label = "balance_not_updated_after_bank_transfer"
    page.set_viewport_size({"width": 320, "height": 640})
    with serving(toy_model(labels=["other", label, "x" * 300])) as client:
        page.goto(client.url)
        answer_to(page, "card", label)
        assert page.locator("#answer").get_by_text(label).bounding_box()["height"] <= 2 * 24
        assert page.evaluate("document.documentElement.scrollWidth") == 320
