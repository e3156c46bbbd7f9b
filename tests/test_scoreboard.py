"""The scoreboard's counts and pages, on a made-up suite with made-up results."""

import re
from dataclasses import replace

import pytest

from padfuzz.model.case import Case
from padfuzz.model.comparison import Observation
from padfuzz.model.errors import BadInput
from padfuzz.model.finding import Entry, Record
from padfuzz.model.judge import Kind
from padfuzz.model.result import Conformance
from padfuzz.model.trigger import Clause, Trigger
from padfuzz.report import scoreboard, scores
from padfuzz.report.scores import Column
from padfuzz.store.resultsfile import Results
from padfuzz.suite import Group, SuiteCase

WRAP = Case([3], [(1, 1)], "wrap")
LONGER_WRAP = Case([5], [(2, 1)], "wrap")
REFLECT = Case([3], [(1, 1)], "reflect")
POOL_OP = {"op": "max-pool", "kernel": [2]}
POOL = Case([1, 1, 4], ops=[POOL_OP])
PAD_OP = {"op": "pad", "pads": [[0, 0], [0, 0], [1, 1]], "mode": "edge"}
CHAIN = Case([1, 1, 4], ops=[PAD_OP, POOL_OP])
MEAN = Case([3], [(1, 1)], "mean")
IN_WRAP_MODE = Trigger((Clause(("pad",), (("pad.mode", "in", ("wrap",)),)),))
LINK = "https://example.org/issues/7"


def suite_of(*cases, group=Group.ORDINARY):
    return [SuiteCase(number, "", case, group, "") for number, case in enumerate(cases)]


def results_of(*lines, backend="lib", version="2.0"):
    cases = {number: Observation.parse(line) for number, line in enumerate(lines) if line}
    return Results(backend, version, cases=cases)


def wrap_bug(**changes):
    record = Record("lib-abc123", "lib", "2.0", Kind.REFUSED, title="Wrap is refused", link=LINK)
    return Entry("wrap.json", WRAP, replace(record, **{"trigger": IN_WRAP_MODE, **changes}))


def cells_of(suite, results, entries=()):
    (library,) = scores.count(suite, [results], entries).libraries
    return library.cells


def pages_of(suite, results, entries=()):
    return scoreboard.pages(scores.count(suite, [results], entries))


def test_a_case_counts_under_its_operator_and_its_mode():
    suite = suite_of(WRAP, LONGER_WRAP, REFLECT, POOL, CHAIN, MEAN)
    results = results_of("passed", "crash", "unsupported", "passed", "failed flaky=yes", "passed")
    assert {place.column: cell.counts for place, cell in cells_of(suite, results).items()} == {
        "all": Conformance(passed=3, failed=2, unsupported=1),
        "pad": Conformance(passed=1, failed=1, unsupported=1),
        "max-pool": Conformance(passed=1),
        "numpy-pad": Conformance(passed=1),
        "chains": Conformance(failed=1),
        "wrap": Conformance(passed=1, failed=1),
        "reflect": Conformance(unsupported=1),
        "edge": Conformance(failed=1),
        "other modes": Conformance(passed=1),
    }


@pytest.mark.parametrize("failing", Group)
def test_each_group_is_counted_and_shown_apart(failing):
    suite = [SuiteCase(number, "", WRAP, group, "") for number, group in enumerate(Group)]
    results = results_of(*("crash" if group is failing else "passed" for group in Group))
    cells = cells_of(suite, results)
    assert [group for group in Group if cells[Column(group, "pad")].counts.failed] == [failing]
    page = pages_of(suite, results)["scoreboard.md"]
    tables = page.split("\n## ")[1:-1]
    assert ["[0%]" in table for table in tables] == [group is failing for group in Group]


def test_a_share_is_rounded_down_and_leaves_out_the_unsupported():
    lines = ["crash", *["passed"] * 2999, *["unsupported"] * 500]
    pages = pages_of(suite_of(*[WRAP] * len(lines)), results_of(*lines))
    assert "| [99.9%](scoreboard/lib.md#ordinary-calls-pad) of 3,000 |" in pages["scoreboard.md"]
    assert "<u>99.9%</u> <small>3,000</small>" in pages["scoreboard.html"]


def test_unsupported_and_unrecorded_cells_have_no_share():
    pages = pages_of(suite_of(WRAP, POOL, CHAIN), results_of("passed", "unsupported"))
    assert "| Library | Version | all | pad | max-pool | chains |" in pages["scoreboard.md"]
    row = "| lib | `2.0`, first 2 cases | 100% of 1 | 100% of 1 | - | ? |"
    assert row in pages["scoreboard.md"]
    shown = re.findall(r"<td[^>]*>([^ <]+)", pages["scoreboard.html"])
    assert shown == ["100%", "100%", "&ndash;", "?", "?", "100%"]
    assert "2.0, <em>first 2 cases</em>" in pages["scoreboard.html"]


@pytest.mark.parametrize(
    ("lines", "extent"),
    [
        (["passed", "unsupported", "crash"], ""),
        (["passed", "unsupported"], "first 2 cases"),
        (["passed", "", "passed"], "2 of the cases"),
    ],
)
def test_only_results_without_gaps_are_called_a_prefix(lines, extent):
    counted = scores.count(suite_of(WRAP, POOL, CHAIN), [results_of(*lines)], [])
    assert counted.libraries[0].extent == extent


def test_results_of_a_longer_suite_are_refused():
    with pytest.raises(BadInput, match="lib has results for cases that the suite does not have"):
        cells_of(suite_of(WRAP), results_of("passed", "crash"))


@pytest.mark.parametrize(
    ("case", "result", "changes", "matches"),
    [
        (LONGER_WRAP, "refused: no", {}, True),
        (REFLECT, "refused: no", {}, False),
        (LONGER_WRAP, "crash", {}, False),
        (LONGER_WRAP, "refused: no", {"backend": "another"}, False),
        (LONGER_WRAP, "refused: no", {"output": "refused: no"}, True),
        (LONGER_WRAP, "refused: no", {"output": "refused: never"}, False),
        (LONGER_WRAP, "refused: no", {"fixed_in": "2.0"}, False),
        (LONGER_WRAP, "refused: no", {"fixed_in": "2.1"}, True),
        (LONGER_WRAP, "refused: no", {"trigger": replace(IN_WRAP_MODE, exact=False)}, False),
        (LONGER_WRAP, "refused: no", {"trigger": None}, False),
        (WRAP, "refused: no", {"trigger": None}, True),
        (LONGER_WRAP, "wrong-values wrong=1", {"kind": Kind.UNINITIALISED}, True),
        (Case([5], [(2, 1)], "wrap", observe="shape"), "refused: no", {}, False),
    ],
)
def test_which_failures_match_a_bug(case, result, changes, matches):
    cells = cells_of(suite_of(case), results_of(result), [wrap_bug(**changes)])
    cell = cells[Column("ordinary", "pad")]
    assert (len(cell.bugs), len(cell.unmatched)) == ((1, 0) if matches else (0, 1))


def test_a_cell_leads_to_its_bugs_and_to_the_failures_that_match_none():
    suite = suite_of(WRAP, LONGER_WRAP, *[REFLECT] * 4)
    results = results_of(*["refused: no"] * 2, *["wrong-values wrong=2"] * 4)
    pages = pages_of(suite, results, [wrap_bug()])
    assert "(scoreboard/lib.md#ordinary-calls-wrap)" in pages["scoreboard.md"]
    html = pages["scoreboard.html"]
    panels = dict(re.findall(r'<aside id="(.*?)">(.*?)</aside>', html, re.DOTALL))
    assert set(re.findall(r'<td[^>]*><a href="#(.*?)"', html)) == set(panels)
    sections = dict(part.split("\n", 1) for part in pages["scoreboard/lib.md"].split("\n## "))
    assert "| 2 | Wrap is refused |" in sections["Ordinary calls: wrap"]
    assert "2 cases: Wrap is refused" in panels["lib-ordinary-wrap"]
    for wrap in (sections["Ordinary calls: wrap"], panels["lib-ordinary-wrap"]):
        assert LINK in wrap and "ledger/lib.md" in wrap and "No known bug" not in wrap
    for reflect in (sections["Ordinary calls: reflect"], panels["lib-ordinary-reflect"]):
        assert "No known bug matches 4 failing cases" in reflect and LINK not in reflect
        assert re.findall(r"Case (\d), .*wrong-values wrong=2", reflect) == ["2", "3", "4"]


def test_outside_text_stays_text():
    markup = "<script>x</script> | [a](b)"
    results = replace(results_of("refused", f"crash: {markup}", version=markup), device=markup)
    bug = wrap_bug(title=markup, link="javascript:alert(1)")
    pages = pages_of(suite_of(WRAP, REFLECT), results, [bug])
    html = pages.pop("scoreboard.html")
    assert "&lt;script&gt;" in html and "<script" not in html and "javascript:" not in html
    for page in pages.values():
        outside_code = re.sub(r"`[^`]*`", "", page)
        assert "script>" in page and not re.search(r"(?<!\\)<|\[a]\(|javascript:", outside_code)


def test_the_order_of_the_files_makes_no_difference():
    suite = suite_of(WRAP)
    both = [results_of("crash", backend="one"), results_of("passed", backend="two")]
    forwards, backwards = (scores.count(suite, order, []) for order in (both, both[::-1]))
    assert scoreboard.pages(forwards) == scoreboard.pages(backwards)


def test_with_no_results_the_pages_say_so():
    pages = scoreboard.pages(scores.count(suite_of(WRAP), [], []))
    assert list(pages) == ["scoreboard.md", "scoreboard.html"]
    assert all("No library has recorded results." in page for page in pages.values())
