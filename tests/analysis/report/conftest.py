import pytest
from playwright.sync_api import expect

from tests.analysis.report.browser import chromium


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with chromium() as launched:
        yield launched
