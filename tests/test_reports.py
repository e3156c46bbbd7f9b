"""Every form of report says what it must, and a library's words stay text in all of them."""

import ast
import io
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

import padfuzz
from padfuzz import Case
from padfuzz.model.finding import Variation
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending, FilledScript, Outcome, Tensor
from padfuzz.model.pairs import Pairs
from padfuzz.report import draft, html, junit, markdown, repro, tables, terminal
from padfuzz.report.grids import grid_text, grids
from tests.planted.search import backend
from tests.user import command, write_kernel

HOSTILE = (
    "coding: rot13 <script>alert(1)</script> <img src=x onerror=alert(1)> [bold]x[/red] ]]> &amp; "
    "\x1b[2J\x1b]0;title\x07\x00\x9b\u202e\udc80 {{ 7*7 }} :smile: [a](https://example.org)"
    "\n```\n# heading\r'''\"\"\"\nraise SystemExit('ran')\n````\n| a | b |\\"
)
CONTROLS = "\x1b\x07\x00\x9b\u202e\r"


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def shown(run, width):
    console = Console(file=io.StringIO(), width=width)
    terminal.show(console, run, every_card=True)
    return console.file.getvalue()


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    kernel = write_kernel(folder, f"raise RuntimeError({HOSTILE!a})")
    run = padfuzz.check(Case([2], [(0, 1)], "wrap"), [kernel], out=folder / "run")
    assert [finding.kind for finding in run.findings] == ["refused"]
    return run.folder


@pytest.fixture
def worse(hostile):
    """The same text in every field that a library or an edited run.json could fill."""
    run = padfuzz.load_run(hostile)
    fields = ("summary", "outcome", "why", "trigger", "call", "link", "history", "repro_output")
    words = dict.fromkeys(fields, HOSTILE)
    words |= {
        "variations": [Variation((HOSTILE,), (HOSTILE,), HOSTILE, True)],
        "members": [HOSTILE],
    }
    run.findings[0] = replace(
        run.findings[0], **words, repro_status=HOSTILE, agreement={HOSTILE: HOSTILE}
    )
    for about in run.backends.values():
        about.version = about.device = about.library = about.platform = HOSTILE
        about.pairs = {HOSTILE: Pairs([HOSTILE, "calm"], "00", "00", "00")}
    run.notes, run.unavailable = [HOSTILE], {HOSTILE: HOSTILE}
    return run


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    cases = [
        Case([1, 1, 3, 4], [(0, 0), (0, 0), (0, 0), (1, 1)], "reflect"),
        Case([4], [(-1, 2)], "wrap"),
    ]
    names = [backend("reflect_swaps_height_and_width"), backend("crops_first"), "numpy"]
    return padfuzz.check(cases, names, out=tmp_path_factory.mktemp("plain"))


def test_hostile_text_in_the_terminal(hostile, worse):
    for text in (command(hostile, "report", ".").out, shown(worse, 400)):
        assert "[bold]x[/red]" in text and not set(text) & set(CONTROLS)


def test_hostile_text_in_html(hostile, worse):
    for text in ((hostile / "report.html").read_text("utf-8"), html.page(worse)):
        page = Tags(text)
        assert not page.tags & {"script", "img", "link"}
        assert not page.attributes & {"src", "onerror"}
        assert "<script>alert(1)</script>" in page.text and "{{ 7*7 }}" in page.text


def test_hostile_text_in_markdown(hostile, worse):
    about = next(iter(worse.backends.values()))
    texts = [next(hostile.glob("findings/*/issue.md")).read_text("utf-8"), markdown.summary(worse)]
    for tracker in ("pytorch", "onnxruntime", "onnx", "jax", "directml", "generic"):
        texts.append(draft.issue(worse.findings[0], replace(about, tracker=tracker)))
    for text in texts:
        rendered = MarkdownIt().enable("table").render(text)
        assert not Tags(rendered).tags & {"script", "img", "a"}
        assert "<h1>heading" not in rendered and not set(text) & set(CONTROLS)
        assert "<script>alert(1)</script>" in Tags(rendered).text


def test_hostile_text_in_xml(hostile, worse):
    for document in ((hostile / "junit.xml").read_bytes(), junit.document(worse)):
        assert (
            "<script>alert(1)</script>" in ElementTree.fromstring(document).find(".//failure").text
        )


def test_hostile_text_in_a_repro():
    trial = Trial(Case([1], [(0, 0)]), Outcome(Ending.REFUSED, HOSTILE), Kind.REFUSED)
    scripts = [
        repro.script(trial, FilledScript(call="y = x", note=words), words, False, 1).encode()
        for words in (HOSTILE, "calm")
    ]
    assert ast.dump(ast.parse(scripts[0])) == ast.dump(ast.parse(scripts[1]))


@pytest.mark.parametrize(
    ("tracker", "heading"),
    [
        ("pytorch", "Versions"),
        ("onnxruntime", "ONNX Runtime Version or Commit ID"),
        ("onnx", "Reproduction instructions"),
        ("jax", "System info"),
        ("directml", "Environment"),
        ("generic", "Environment"),
    ],
)
def test_an_issue_is_complete_for_every_tracker(plain, tracker, heading):
    (finding,) = plain.findings
    about = replace(plain.backends[finding.backend], tracker=tracker)
    text = draft.issue(finding, about)
    assert text.startswith("# pad with mode=reflect gives the wrong output shape\n")
    parts = (finding.repro, finding.repro_output, about.version, about.platform, finding.why[:20])
    for part in (f"### {heading}", "| Changed lines | Result |", "numpy", *parts):
        assert part and part in text


def test_every_report_has_the_table_and_no_trigger(plain):
    (finding,) = plain.findings
    assert finding.trigger and 3 <= len(finding.variations) <= 6
    issue = draft.issue(finding, plain.backends[finding.backend])
    rendered = Tags(MarkdownIt().enable("table").render(issue)).text
    for text in (rendered, Tags(html.page(plain)).text, shown(plain, 400)):
        assert finding.trigger not in text
        for row in finding.variations:
            assert row.outcome in text and all(line in text for line in row.lines)


def test_the_page_has_findings_first_and_needs_nothing_else(plain):
    text = (plain.folder / "report.html").read_text("utf-8")
    headings = ("Findings", "Agreement", "Coverage", "Divergences")
    places = [text.index(f"<h2>{heading}") for heading in headings]
    assert places == sorted(places) and 'class="wrong"' in text and ">never<" in text
    assert not Tags(text).tags & {"script", "link", "img"}
    assert set(tables.divergences(plain)["wrap", "mixed signs"].values()) == {
        "pads first",
        "crops first",
        "refuses",
    }


def test_a_search_reports_its_share_of_pairs_and_what_it_never_reached(tmp_path):
    kernel = write_kernel(tmp_path, "if mode == 'wrap': raise ValueError('no wrap')")
    run = padfuzz.fuzz([kernel], cases=400, seed=1, jobs=1, out=tmp_path / "run", corpus=None)
    pairs = padfuzz.load_run(run.folder).backends[kernel].pairs["pad"]
    compared, possible = pairs.counts()
    assert 0 < compared < possible and "mode wrap" in pairs.never()
    share = f"{100 * compared // possible}%"
    page = Tags((run.folder / "report.html").read_text("utf-8")).text
    for part in (f"{compared:,} of {possible:,}{share}", *pairs.never()):
        assert part in page
    summary = (run.folder / "summary.md").read_text("utf-8")
    assert f"pad {share}. Never reached in pad: {pairs.never()[0]};" in summary


def test_given_cases_have_no_share_of_pairs(plain):
    assert "Pairs of traits" not in html.page(plain) + markdown.summary(plain)


def test_junit_counts_its_tests(plain):
    root = ElementTree.parse(plain.folder / "junit.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["6", "1", "0"]
    assert all({"name", "classname", "time"} <= set(test.keys()) for test in root.iter("testcase"))


@pytest.mark.parametrize("width", [80, 120])
def test_a_card_marks_wrong_cells_without_colour(plain, width):
    text = shown(padfuzz.load_run(plain.folder), width)
    assert "[5] [6] [7] [8]" in text and "wrong-shape, axes-swapped" in text
    assert text == shown(plain, width)


@pytest.mark.parametrize("dtype", ["float32", "complex128", "bfloat16"])
def test_a_grid_traces_each_cell_to_its_source(dtype):
    case = Case([3], [(1, 1)], dtype=dtype, value=7)
    y = padfuzz.expected(case)[0]
    y[0], y[1], y[2] = y[3], 7, 99
    outcome = Outcome(Ending.OK, y=Tensor(y.shape, dtype, y.tobytes()))
    (row,) = grids(Trial(case, outcome, Kind.WRONG_VALUES))[-1].rows
    assert [(cell.origin, cell.wrong) for cell in row] == [
        (2, True),
        (-1, True),
        (None, True),
        (2, False),
        (-1, False),
    ]


def test_a_large_grid_shows_the_wrong_cell_and_fits_a_card():
    case = Case([300, 300], [(0, 0), (0, 0)], dtype="int64", data=[2**62])
    y = padfuzz.expected(case)[0]
    y[200, 100] = 5
    outcome = Outcome(Ending.OK, y=Tensor(y.shape, "int64", y.tobytes()))
    text = grid_text(grids(Trial(case, outcome, Kind.WRONG_VALUES))[-1])
    assert "[5]" in text and max(map(len, text.splitlines())) <= 76
