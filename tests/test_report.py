"""What the pages say, and that nobody's text becomes markup in them."""

import json
import random
import re
import zlib
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from report_pages import panel, render, surface
from studies import CONTRACT, DATA, LEARN, PROBE, Study, troth

from troth.records.verdict import SeedTable, VerdictRecord

HOSTILE = "<script>alert(1)</script> [x](https://example.org) ![y](z) | **bold** `tick` \x1b[31m\u202e\n# heading &amp;"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def pages(study):
    markdown = MarkdownIt("commonmark").enable("table").render(study.read("report/report.md"))
    return Page(study.read("report/report.html")), Page(markdown)


def test_a_report_opens_with_verdicts_and_ends_with_what_is_not_proved(finished):
    head = finished.audit().json["head"]
    for page in pages(finished):
        body = page.text[page.text.index("H1") :]
        order = [
            "ACCEPT",
            "gain.low > 0",
            "gain.low = 0.6631",
            "Deviations",
            "Seed 2",
            "state_budget",
            "troth freeze",
            head,
            "numpy",
            "What is not proved",
        ]
        places = [body.index(text) for text in order]
        assert places == sorted(places)
        assert "a sign-off was automated" in body
        assert all(link.startswith("#") for link in page.links)


def test_text_from_a_study_stays_text(tmp_path):
    hypothesis = CONTRACT["hypotheses"]["H1"] | {"claim": HOSTILE}
    rows = DATA | {"holdout": [row | {"id": HOSTILE + row["id"]} for row in DATA["holdout"]]}
    probe = f"""
    def probe(run, state, inputs):
        run.log({{{HOSTILE!r}: 1}}); run.log({{{HOSTILE!r}: 2}})
        return [{HOSTILE!r}] * len(inputs)
    """
    study = Study(tmp_path, rows=rows, probe=probe, title=HOSTILE, notes=[HOSTILE], hypotheses={"H1": hypothesis})
    study.finish().expect(0)
    study.command("deviate", "--key", study.runner, "--reason", HOSTILE).expect(0)
    for page in pages(study):
        assert page.tags.count("script") == 2 * ("html" in page.tags)  # the items, and their search
        assert "img" not in page.tags
        assert page.tags.count("h1") == 1
        assert all(link.startswith("#") for link in page.links)
        assert (
            page.text.count(
                "<script>alert(1)</script> [x](https://example.org) ![y](z) | **bold** `tick` \\x1b[31m\\u202e"
            )
            >= 4
        )
    printed = troth("audit", study.path, "--trust", f"{study.pi}.pub").expect(6).out
    assert "\x1b" not in printed
    assert "\n# heading" not in printed


def test_a_surface_shows_means_intervals_and_how_far_a_row_is_supported(finished):
    rows = {"local": [(0.95, 0.9, 0.981), (0.93, 0.8999, None)], HOSTILE: [None, (0.05, 0.0, 0.29)]}
    by_delay = panel("delay", ["4", "64"], rows, floor=0.9, supported={"local": "4"})
    by_reset = panel("reset", ["hard"], {"local": [(1.0, None, None)], HOSTILE: [(None, None, None)]})
    html, markdown = render(finished.path, surfaces={"fidelity": surface(by_delay, by_reset)}).values()
    assert "| family | delay 4 | delay 64 | Supported up to | reset hard |" in markdown
    assert "| local | 0.95 (0.90, 0.99) | 0.93 (0.89, ?) | 4 | 1.00 |" in markdown
    assert "|  | 0.05 (0.00, 0.29) | none |  |" in markdown
    assert '<td></td><td class="q0">0.05<small>0.00, 0.29</small></td><td class="upto">none</td>' in html
    assert "<script>alert" not in html + markdown
    assert all("the last delay up to which every lower bound reaches 0.9" in page for page in (html, markdown))


@pytest.mark.parametrize(
    ("span", "cells"),
    [
        ((0, 1), {0.0: "q0 0.00", 0.3: "q3 0.30", 1.0: "q9 1.00"}),
        ((-1, 1), {-1.0: "v0 -1.00", -0.001: "v5 0.00", 0.5: "v8 0.50"}),
        (None, {100.0: "q0 100", 300.0: "q9 300"}),
        (None, {-0.01: "v2 -0.0100", 0.02: "v10 0.0200"}),
        (None, {0.0: "q0 0.00"}),
        (None, {-1e308: "v0 -1e+308", 1e308: "v10 1e+308"}),
    ],
)
def test_a_surface_takes_its_colours_from_its_span_or_else_its_data(finished, span, cells):
    row = panel("x", map(str, cells), {"row": [(mean, None, None) for mean in cells]})
    html = render(finished.path, surfaces={"s": surface(row, span=span)})["report.html"]
    assert [" ".join(cell) for cell in re.findall(r'<td class="([qv]\d+)">(.*?)<', html)] == list(cells.values())


def test_many_surfaces_metrics_and_columns_are_folded_and_none_is_lost(finished):
    record = VerdictRecord.model_validate(finished.record)
    one = surface(panel("delay", ["1"], {"local": [(0.5, 0.4, 0.6)]}))
    surfaces = {f"{family}_{n}": one for family in ("fidelity", "damage") for n in range(20)}
    unread = record.metrics["gain"].model_copy(update={"thresholds": ()})
    metrics = {f"m{n}": unread for n in range(150)} | record.metrics
    rows = {f"c{n}": (0.25, 0.5, 0.75) for n in range(20)}
    tables = [SeedTable(phase="final", column=f"zero_{n}", grade="measured", items=20, rows=rows) for n in range(30)]
    html, markdown = render(finished.path, surfaces=surfaces, metrics=metrics, tables=tables).values()
    assert all(f"**{name}: " in markdown for name in surfaces)
    assert all(f"| {name} |" in markdown for name in metrics)
    assert markdown.count("| zero_29 | measured |" + " 0.5 |" * 10 + "\n") == 2
    assert html.count('class="essential" open') == 2
    unfolded = re.sub("<details.*?</details>", "", html, flags=re.DOTALL)
    assert "<td>gain</td>" in unfolded
    assert unfolded.count("<tr>") < 120


def test_each_of_many_conditions_gets_its_own_curves(tmp_path):
    conditions = CONTRACT["conditions"] | {f"other{n}": {"params": {"lr": n}} for n in range(2, 5)}
    learn = LEARN.replace("    ratios", "    run.log(loss=2); run.log(loss=run.params['lr'])\n    ratios", 1)
    study = Study(tmp_path, conditions=conditions, seeds=[0], learn=learn)
    study.finish().expect(0)
    charts = re.findall(r"<figcaption>(\w+)</figcaption>.*?points=.(.*?)./>", study.read("report/report.html"), re.S)
    assert [name for name, _ in charts] == list(conditions)
    assert len({points for _, points in charts}) == len(conditions)


def embedded_items(html):
    """By phase, the ids that the page holds."""
    held = re.search('<script id="evidence" type="application/json">(.*?)</script>', html, re.DOTALL)
    return {name: [item[0] for item in items] for name, _, _, items in json.loads(held[1])}


def test_where_not_every_item_fits_the_page_keeps_the_telling_ones_and_counts_the_rest(tmp_path):
    draw = random.Random(0)
    stream = [{"id": f"s{n}", "input": [n, *draw.choices(range(1000), k=200)], "expected": "a"} for n in range(3000)]
    probe = """
    def probe(run, state, inputs):
        wrong = {2900} | (set() if run.params["lr"] else {2950})
        return ["b" if events[0] in wrong else "a" for events in inputs]
    """
    study = Study(tmp_path, rows=DATA | {"holdout": stream}, probe=probe, seeds=[0])
    study.finish().expect(0)
    html = study.read("report/report.html")
    kept = embedded_items(html)["final"]
    assert {"s2900", "s2950"} <= set(kept)
    assert {int(name[1:]) // 100 for name in kept} == set(range(30))
    coverage = f"| final | holdout | 3,000 | {len(kept):,} | {3000 - len(kept):,} | no room |"
    assert coverage in study.read("report/report.md")
    assert len(zlib.compress(html.encode())) < 300_000
    study.audit().expect(0)
    left_out = next(row for row in stream if row["id"] not in kept)
    assert left_out in [{field: item[field] for field in left_out} for item in study.items()]


def test_data_that_is_never_revealed_is_not_in_the_pages(tmp_path):
    secret = [{"id": f"quartz{n}", "input": f"zephyr {70700 + n}", "expected": str(141400 + 2 * n)} for n in range(9)]
    probe = PROBE.replace("    return", "    run.log({inputs[0]: 1}); run.log({inputs[0]: 2})\n    return")
    data = CONTRACT["data"] | {"dev": {"file": "data/dev.jsonl"}}
    phases = [CONTRACT["phases"][0], {"name": "tune", "probe": "dev"}, *CONTRACT["phases"][1:]]
    rows = DATA | {"dev": DATA["holdout"], "holdout": secret}
    study = Study(tmp_path, rows=rows, probe=probe, data=data, phases=phases, seeds=[0], reveal="never")
    study.finish().expect(0)
    html, markdown = study.read("report/report.html"), study.read("report/report.md")
    assert not re.search(r"quartz|zephyr|\b14140\d\b", html + markdown)
    assert list(embedded_items(html)) == ["tune"]
    assert "| final | holdout | 9 | 0 | 9 | sealed |" in markdown
    study.audit().expect(0)
    study.audit("--key", study.pi).expect(0)
