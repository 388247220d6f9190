"""The server's pages, in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import PATIENCE, serving, toy_model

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
        expect(page.locator("#answer")).to_have_text(f"{MARKUP}97.6%")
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
        expect(page.locator("#answer")).to_have_text(shown)
