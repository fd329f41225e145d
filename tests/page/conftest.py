import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers.programs import require

PATIENCE_MS = 60_000


# Not for the session: while playwright's event loop runs, no asyncio test can.
@pytest.fixture(scope="module")
def browser():
    program = require("chromium", "chromium-browser", install="Chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, or the content security policy refuses anything."""
    faults = []
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
        yield page
    assert faults == []
