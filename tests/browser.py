"""Headless Chromium, and an operator's hands on the console."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Every name but these fails at once, so the browser reaches nothing beyond this machine.
NAMES = "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*QUIET, NAMES, "--no-proxy-server"])
        yield browser
        browser.close()


def point_at(page, size, x, y):
    """Put the pointer on this pixel of a frame of this size."""
    page.wait_for_selector("#picture")
    shown = page.locator("#picture").bounding_box()
    page.mouse.move(shown["x"] + x * shown["width"] / size[0], shown["y"] + y * shown["height"] / size[1])


def drag(page, size, box, meanwhile=lambda: None):
    left, top, right, bottom = box.corners
    point_at(page, size, left, top)
    page.mouse.down()
    point_at(page, size, right, bottom)
    meanwhile()
    page.mouse.up()
