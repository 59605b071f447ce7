import shutil

import pytest

from tests.helpers import run_cli

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="session")
def shared_page(browser):
    """One page for all tests, since a new one costs more than most of them. It notes whatever should not happen."""
    page = browser.new_page(offline=True)
    page.troubles = []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: page.troubles.append(error))
    page.on("console", lambda message: page.troubles.append(message.text))
    page.on("dialog", lambda dialog: (page.troubles.append(dialog), dialog.dismiss()))
    page.on("request", lambda request: request.url.endswith(".html") or page.troubles.append(request))
    return page


@pytest.fixture
def open_report(shared_page, workdir):
    """Lints, and opens the page offline from `file://`. Any error, dialog, breach of its policy or request fails."""
    page = shared_page
    page.troubles.clear()

    def open_page(*arguments, width=1400, height=844):
        page.report = workdir / f"report{len(list(workdir.glob('report*.html'))) or ''}.html"
        page.run = run_cli("--report", f"html={page.report}", *arguments, "--format=json")
        assert page.report.is_file(), page.run.err
        page.set_viewport_size({"width": width, "height": height})
        page.goto(page.report.as_uri())
        return page

    yield open_page
    assert not page.troubles
