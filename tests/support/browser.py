"""A real server and a real browser. Any console error, uncaught exception or request to another host fails the test."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from urllib.parse import urlsplit

from tests.support.checkout import ROOT

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 60_000


class Server:
    """`link` is the address that it printed, with any token; `url` is the same without a trailing slash or query."""

    def __init__(self, arguments, home, command=("-m", "inspector", "serve", "--port", "0"), env=None):
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, *command, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            text=True,
            env={**os.environ, "PYTHONPATH": str(ROOT), "SEGSCOPE_HOME": str(home), **(env or {})},
        )
        found = next(filter(None, (re.search(r"http://\S+", line) for line in self.process.stdout)), None)
        assert found, f"the server did not start:\n{self.stderr()}"
        self.link = found[0]
        self.url = self.link.partition("?")[0].rstrip("/")
        self.token = self.link.partition("?token=")[2] or None

    def stderr(self):
        self.errors.seek(0)
        return self.errors.read()

    def stop(self):
        if self.errors.closed:
            return
        self.process.terminate()
        try:
            self.process.communicate(timeout=30)
        finally:
            self.process.kill()
        with self.errors:
            assert "Traceback" not in self.stderr(), self.stderr()


@contextmanager
def open_chromium():
    from playwright.sync_api import expect, sync_playwright

    from tests.support.tools import need_tool

    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    need_tool(path, "Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@contextmanager
def watched_page(browser, **options):
    """A form's own refusal (400) is no console error here. A test that expects others empties `page.problems`."""
    context = browser.new_context(**{"viewport": {"width": 1440, "height": 900}, **options})
    context.set_default_timeout(PATIENCE_MS)
    page = context.new_page()
    page.problems = []

    def on_console(message):
        if message.type == "error" and not re.search(r"status of 400|Status Error Code 400", message.text):
            page.problems.append(f"{message.text} ({message.location.get('url')})")

    def on_request(request):
        if request.url.startswith("http") and urlsplit(request.url).hostname != "127.0.0.1":
            page.problems.append(f"a request to another host: {request.url}")

    page.on("console", on_console)
    page.on("pageerror", lambda error: page.problems.append(f"uncaught: {error}"))
    page.on("request", on_request)
    try:
        yield page
    finally:
        context.close()
    assert not page.problems, "\n".join(page.problems)


def settle(page):
    """Wait until no link is being followed, the page has filled in, and every chart is drawn."""
    page.wait_for_selector("html:not([data-busy], :has([data-filling], .chart:not([data-drawn])))", state="attached")


def follow(page, url):
    """As a click on a link to `url` would, which spares the browser from loading the scripts again."""
    page.evaluate(
        """(url) => new Promise((shown) => {
          document.body.addEventListener("htmx:afterSettle", (event) => event.target === document.body && shown());
          segscope.visit(url);
        })""",
        url,
    )
    settle(page)


def confirmed(client, address, values):
    """Post with Django's test client, and say yes if the server asks first."""
    response = client.post(address, values)
    ticket = re.search(r'name="ticket" value="(\w+)"', response.text)
    return client.post(address, values | {"ticket": ticket[1]}) if ticket else response
