"""A page in headless Chromium or Firefox. Both have `goto`, `reload`, `type` and `evaluate`."""

import json
import subprocess
from contextlib import contextmanager
from functools import partialmethod
from pathlib import Path

from npm_packages import installed_file, program


@contextmanager
def chromium(address):
    """The page may ask nothing of any site but `address`."""
    from playwright.sync_api import sync_playwright

    requests, only_loopback = [], "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=program("chromium"),
            args=["--disable-gpu", "--no-proxy-server", only_loopback],
        )
        page = browser.new_page(viewport={"width": 320, "height": 640})
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        yield page
        browser.close()
    assert all(url.startswith(address) for url in requests)


class _FirefoxPage:
    def __init__(self, driver):
        self._driver = driver

    def _call(self, *method_and_arguments):
        print(json.dumps(method_and_arguments), file=self._driver.stdin, flush=True)
        reply = json.loads(self._driver.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply.get("value")

    goto = partialmethod(_call, "goto")
    reload = partialmethod(_call, "reload")
    type = partialmethod(_call, "type")

    def evaluate(self, function, argument=None):
        return self._call("evaluate", f"({function})({json.dumps(argument)})")


@contextmanager
def firefox(address):
    installed_file("puppeteer-core")
    command = ["node", Path(__file__).with_name("firefox.mjs"), program("firefox-esr", "firefox")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, encoding="utf-8", **pipes) as driver:
        page = _FirefoxPage(driver)
        page.goto(address)
        yield page
