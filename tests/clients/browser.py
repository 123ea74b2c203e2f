"""Debian's Chromium, headless, and kept from the network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-proxy-server"]


@contextmanager
def chromium():
    path = shutil.which("chromium")
    if path is None:
        raise FileNotFoundError("there is no chromium on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=FLAGS) as browser:
        yield browser
