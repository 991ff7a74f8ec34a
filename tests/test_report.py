"""What the pages say, and that nobody's text becomes markup in them."""

from html.parser import HTMLParser

from markdown_it import MarkdownIt
from studies import CONTRACT, DATA, Study, troth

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
        assert "script" not in page.tags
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
