import shutil

import pytest

from tests.helpers import run_cli

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def open_report(browser, workdir):
    """Lints, and opens the page offline. Any error, dialog, breach of its policy or request fails the test."""
    report = workdir / "report.html"
    troubles, pages = [], []

    def open_page(*arguments, **options):
        run = run_cli(*arguments, "--format=html", "--output", report)
        assert report.is_file(), run.err
        page = browser.new_page(offline=True, viewport={"width": 1400, "height": 900}, **options)
        pages.append(page)
        page.set_default_timeout(120_000)
        page.on("pageerror", troubles.append)
        page.on("console", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog), dialog.dismiss()))
        page.on("request", lambda request: request.url == report.as_uri() or troubles.append(request))
        page.goto(report.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not troubles
