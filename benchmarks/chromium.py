"""Drives the Heterogeneity Browser's page in headless Chromium, for its benchmark and its tests."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, ViewportSize, sync_playwright

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
LAPTOP_VIEWPORT: ViewportSize = {"width": 1366, "height": 768}
_OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]
# Without this flag, Chromium emulates a GPU in software on a machine that has none.
_DISABLE_GPU_FLAG = "--disable-gpu"


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=CHROMIUM_PATH, args=[*_OFFLINE_FLAGS, _DISABLE_GPU_FLAG]
        )
        yield chromium
        chromium.close()


def wait_until_idle(page: Page) -> None:
    """Wait until `page` has rendered all pending updates."""
    page.wait_for_selector("body[aria-busy=false]", state="attached")
