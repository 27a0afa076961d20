import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, sync_playwright

from unlearner.report import Report, write_report

BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome")
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


# Not per session: Playwright holds an event loop that would disturb other tests.
@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    executable = next(filter(None, map(shutil.which, BROWSER_NAMES)), None)
    if executable is None:
        pytest.skip(f"needs one of these on PATH: {', '.join(BROWSER_NAMES)}")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=OFFLINE_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    with browser.new_page(viewport={"width": 1280, "height": 720}, offline=True) as new_page:
        yield new_page


@pytest.fixture
def show(page: Page, tmp_path: Path) -> Callable[[Report], None]:
    def write_and_open(report: Report) -> None:
        write_report(report, tmp_path)
        page.goto((tmp_path / "report.html").as_uri())

    return write_and_open
