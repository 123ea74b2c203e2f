"""Takes a picture of each view of the dashboard, light and dark. `step-light.png` is the README's.

kicksled run -f examples/classroom.yaml -- python tests/clients/screenshots.py FOLDER
"""

import subprocess
import sys

from playwright.sync_api import expect

from browser import chromium


def run(line):
    return subprocess.run(line.split(), check=True, capture_output=True, encoding="utf-8").stdout


def tour(page):
    """Yields each view's name while it is on show."""
    expect(page.locator("#verdict")).to_contain_text("cannot flow")
    yield "why"

    page.locator("[data-key='default/web']").click()
    expect(page.locator("#verdict")).to_contain_text("can flow to Service default/web")
    page.keyboard.press("r")
    expect(page.locator("#replies")).to_contain_text("answered")
    yield "request"

    page.locator("#log button", has_text="Deployment web wants").click()
    expect(page.locator("#change")).to_contain_text("proxy")
    yield "change"

    page.keyboard.press("l")
    run("kicksled pause endpointslice proxy")
    run("kubectl scale deployment web --replicas 4")
    page.locator("[data-key='default/ingress']").click()
    expect(page.locator("#plan")).to_contain_text("4 of 4 ready")
    yield "step"

    page.get_by_role("tab", name="Controllers").click()
    yield "controllers"

    run("kicksled resume")
    page.locator("#slider").fill("30")
    expect(page.locator("#moment")).to_contain_text("revision 30")
    yield "past"

    run("kubectl scale deployment web --replicas 1000")
    run("kicksled settle --timeout 5m")
    page.get_by_role("button", name="Live").click()
    page.get_by_role("button", name="Large text").click()
    page.set_viewport_size({"width": 1280, "height": 720})
    page.locator("[data-key='default/web']").click()
    expect(page.locator("#links")).to_contain_text("1000 of 1000")
    yield "thousand"

    page.get_by_role("tab", name="Lessons").click()
    expect(page.locator("#lesson")).to_contain_text("What users saw")
    yield "story"

    page.get_by_role("button", name="Large text").click()
    for act in [1, 2, 3]:
        page.keyboard.press("ArrowRight")
        expect(page.locator("#lesson")).to_contain_text(f"{act} of 3")
        yield f"lesson-{act}"


with chromium() as browser:
    expect.set_options(timeout=60_000)
    page = browser.new_page(viewport={"width": 1440, "height": 900}, color_scheme="light")
    page.goto(run("kicksled dashboard").strip())
    for view in tour(page):
        for theme in ["light", "dark"]:
            page.screenshot(path=f"{sys.argv[1]}/{view}-{theme}.png", animations="disabled")
            page.locator("#dark").dispatch_event("click")
