"""Make docs/report.png: the head of the demo's recorded run, as today's code renders it. Needs chromium on PATH."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from headless import chromium  # noqa: E402
from report_pages import render  # noqa: E402

html = render(ROOT / "specs/nicknames/recorded/study.zip")["report.html"]
with chromium() as browser:
    page = browser.new_page(viewport={"width": 1040, "height": 600}, device_scale_factor=1.5)
    page.set_content(html)
    verdict = page.locator(".verdict").last.bounding_box()
    clip = {"x": 0, "y": 0, "width": 1040, "height": verdict["y"] + verdict["height"] + 14}
    page.screenshot(path=ROOT / "docs/report.png", clip=clip, full_page=True)
