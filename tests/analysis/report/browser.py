"""Debian's Chromium, for pages that are files on this machine, or that a test serves on loopback."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium")
    if not program:
        raise FileNotFoundError("There is no `chromium` on PATH. On Debian: apt-get install chromium")
    with sync_playwright() as driver:
        # No name resolves, so neither a page nor the browser's own services can reach a network.
        browser = driver.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )
        yield browser
        browser.close()
