"""The HTML report in real Chromium, with no network."""

import os
import shutil
from pathlib import Path

import pytest
from headless import chromium
from report_pages import panel, render, surface
from studies import CONTRACT, DATA, Study

pytestmark = pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("CI")), reason="needs chromium on PATH")

SPECS = Path(__file__).parents[1] / "specs"
MARKUP = "</script><!--<script><img src=x onerror=alert(1)>"
HOSTILE, AS_SHOWN = MARKUP + "\u202eevil\u2066", MARKUP + "\\u202eevil\\u2066"
CONTRASTS = """cells => cells.map(cell => {
    const light = colour => colour.match(/\\d+/g).slice(0, 3).map(n => ((n / 255 + 0.055) / 1.055) ** 2.4)
        .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
    const ratio = light(getComputedStyle(cell).color) / light(getComputedStyle(cell).backgroundColor);
    return Math.max(ratio, 1 / ratio);
})"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """An amended study with hostile text, and with surfaces that use every colour."""
    rows = [*DATA["holdout"], {"id": HOSTILE, "input": f"{HOSTILE} {'w' * 500} 7", "expected": "14"}]
    probe = f"""
    def probe(run, state, inputs):
        doubled = [str(round(state["factor"][0] * int(text.split()[-1]))) for text in inputs]
        return [{{"410": {"said " + HOSTILE!r}}}.get(text, text) if run.seed == 1 else text for text in doubled]
    """
    hypotheses = {"H1": CONTRACT["hypotheses"]["H1"] | {"claim": HOSTILE}}
    study = Study(tmp_path_factory.mktemp("shown"), rows=DATA | {"holdout": rows}, probe=probe, hypotheses=hypotheses)
    study.freeze().expect(0)
    study.edit("contract.yaml", "gain.high < 0.3", "gain.high < 0.2")
    study.amend("A stricter bar.").expect(0)
    study.finish().expect(0)
    steps = {f"row {row}": [((7 * row + n) / 20,) * 3 for n in range(7)] for row in range(-3, 3)}
    spans = [(0, 1), (-1, 1)] * 4
    surfaces = {f"map_{n}": surface(panel("delay", "1234567", steps), span=span) for n, span in enumerate(spans)}
    return render(study.path, surfaces=surfaces)["report.html"]


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page from a file. It must log nothing, raise nothing and fetch nothing."""
    context, file, noticed = browser.new_context(offline=True), tmp_path / "report.html", []

    def open_page(html, width=1200):
        file.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: noticed.append(str(happened)))
        page.on("request", lambda request: request.url == file.as_uri() or noticed.append(request.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert noticed == []


def listed(page):
    return page.locator("#found summary > :first-child bdi").all_text_contents()


def answers_of_first(page):
    page.locator("#found summary").first.click()
    page.wait_for_selector("#found table")
    return [row.split("\t") for row in page.locator("#found tr").all_inner_texts()[1:]]


def test_a_search_reaches_one_items_answers(opened, report):
    page = opened(report)
    assert len(listed(page)) == 12
    page.click("#more")
    assert listed(page) == [row["id"] for row in DATA["holdout"]] + [AS_SHOWN]
    assert page.is_hidden("#more")
    page.fill("#search", " The Number 217")
    assert page.inner_text("#tally") == "Found 1 of 21 items."
    assert answers_of_first(page) == [["control", "0, 1, 2", "0", "0"], ["treated", "0, 1, 2", "434", "1"]]
    page.fill("#search", "")
    page.select_option("#order", "lowest")
    assert listed(page)[0] == "h205"
    page.fill("#search", "said")
    assert listed(page) == ["h205"]
    page.select_option("#condition", "control")
    assert listed(page) == []


def test_ids_answers_and_claims_stay_text(opened, report):
    page = opened(report)
    page.fill("#search", MARKUP)
    assert listed(page) == ["h205", AS_SHOWN]
    assert ["treated", "1", "said " + AS_SHOWN, "0"] in answers_of_first(page)
    assert page.inner_text(".claim") == AS_SHOWN
    assert page.locator("img").count() == 0
    assert not {"\u202e", "\u2066"} & set(page.content())


def test_the_timeline_marks_the_pis_signatures_and_the_amendment(opened, report):
    page = opened(report)
    signed = page.locator(".timeline .pi span").all_inner_texts()
    assert [text.split()[0] for text in signed] == ["Froze", "Amended", "Signed"]
    assert page.locator(".timeline .broken span").all_inner_texts() == [signed[1]]


@pytest.mark.parametrize("name", [None, "nicknames", "pump"])
def test_a_phone_needs_no_sideways_scroll(opened, report, name):
    page = opened(render(SPECS / name / "recorded/study.zip")["report.html"] if name else report, width=375)
    if not name:
        page.click("#more")
    page.eval_on_selector_all("details", "folds => folds.forEach(fold => fold.open = true)")
    page.wait_for_selector("#found table" if name != "pump" else "table")
    assert page.evaluate("document.documentElement.scrollWidth") == 375


@pytest.mark.parametrize("medium", [{"color_scheme": "light"}, {"color_scheme": "dark"}, {"media": "print"}], ids=str)
def test_each_colour_of_a_heat_map_has_readable_text(opened, report, medium):
    page = opened(report)
    page.emulate_media(**medium)
    assert len(set(page.eval_on_selector_all("td:has(small)", "cells => cells.map(cell => cell.className)"))) == 21
    assert min(page.eval_on_selector_all("td:has(small)", CONTRASTS)) >= 4.5


def test_print_is_on_white_with_every_surface_and_fits_the_paper(opened, report):
    page = opened(report, width=700)
    assert page.locator(".heat:visible").count() == 1
    page.emulate_media(media="print", color_scheme="dark")
    assert page.eval_on_selector_all(".heat", "maps => maps.filter(map => map.checkVisibility()).length") == 8
    assert page.is_hidden("#search")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert page.evaluate("document.documentElement.scrollWidth") == 700
    assert page.pdf(format="A4").count(b"/Type /Page\n") >= 4
