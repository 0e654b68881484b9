import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import support
from hypothesis import settings

from scrimmage.core.computer import spare_the_collector

spare_the_collector()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Keeps the key that marks a user's own runs out of the real home folder.
_config = tempfile.TemporaryDirectory()
os.environ["XDG_CONFIG_HOME"] = _config.name
os.environ["SCRIMMAGE_TOKEN"] = "a token for the tests"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime themselves


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # to which training adds an environment's folder
    yield
    while support.started:
        with support.started.pop() as process:
            process.kill()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def visit(browser):
    """Opens a page. In the end it must have asked for nothing and complained of nothing."""
    events, pages = [], []

    def open_page(path, **options):
        pages.append(page := browser.new_page(offline=True, **options))
        address = Path(path).absolute().as_uri()
        page.on("request", lambda r: r.url == address or r.url.startswith("data:") or events.append(r.url))
        page.on("console", lambda message: message.type in ("error", "warning") and events.append(message.text))
        page.on("pageerror", lambda error: events.append(error))
        page.on("dialog", lambda dialog: (events.append(dialog), dialog.dismiss()))
        page.goto(address)
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert events == []
