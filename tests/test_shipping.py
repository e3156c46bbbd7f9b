"""The report of `check MODEL`: whether each model ships, and the user's own nodes."""

import itertools
import json
from xml.etree import ElementTree

import pytest

import padfuzz
from padfuzz.gate.affected import size_pattern
from padfuzz.model import shipping
from padfuzz.model.affected import Affected
from padfuzz.model.finding import Finding, LedgerEntry, Status
from padfuzz.model.judge import Kind
from padfuzz.model.result import (
    Backend,
    Blame,
    Problem,
    Run,
    Site,
    Suspect,
    WholeRun,
    WholeVerdict,
)
from padfuzz.report import facts, html, junit, markdown, models
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.survey import SitePlan
from padfuzz.store.merge import merged
from tests.needs import needs
from tests.onnx_models import SAME, Y, save
from tests.test_gate import ODD_WIDTHS, check, runtime
from tests.user import command

CASE = padfuzz.Case([3], [(1, 1)])
SHIPS, FAILS, UNJUDGED = "ships", "does not ship", "could not be judged"


def green(names=("a.onnx", "b.onnx"), labels=("one", "two")):
    run = Run(command="check", state="finished", models=list(names))
    run.backends = {label: Backend(name=label) for label in labels}
    for name in names:
        run.sites.append(Site("n", "Pad", True, "", dict.fromkeys(labels, "passing"), name))
        run.whole += [WholeRun(name, label, "", WholeVerdict.AGREES) for label in labels]
    return run


def bug(status=Status.NEW, model="a.onnx", node="n"):
    affects = [Affected(model, node, "Pad(float32[3])")]
    return Finding(f"one-{status}", "one", Kind.WRONG_SHAPE, None, status, CASE, affects=affects)


def whole(verdict, blame=None):
    return WholeRun("a.onnx", "one", "x=9", verdict, "it differs", blame)


# What can befall a.onnx on the backend "one", where the run keeps it, and the cell that follows.
EVENTS = {
    "new": ("findings", bug(), FAILS),
    "changed": ("findings", bug(Status.CHANGED), FAILS),
    "known": ("findings", bug(Status.KNOWN), SHIPS),
    "export": ("whole", whole(WholeVerdict.FAILS, Blame.EXPORT), FAILS),
    "undecided": ("whole", whole(WholeVerdict.UNDECIDED), UNJUDGED),
    "too large to run whole": ("whole", whole(WholeVerdict.NOT_RUN), SHIPS),
    "site not run": ("problems", Problem(3, "not run", "a.onnx", ["one"]), UNJUDGED),
}


@pytest.mark.parametrize("number", [0, 1, 2])
def test_the_table_and_junit_agree_with_the_status_and_blame_no_other_cell(number):
    for events in itertools.combinations(EVENTS.values(), number):
        run = green()
        for field, event, _ in events:
            getattr(run, field).append(event)
        cells = [cell for *_, cell in events]
        worst = next((cell for cell in (FAILS, UNJUDGED) if cell in cells), SHIPS)
        assert shipping.verdicts(run) == {
            "a.onnx": {"one": worst, "two": SHIPS},
            "b.onnx": {"one": SHIPS, "two": SHIPS},
        }
        assert (run.exit_status == 0) == (worst == SHIPS)
        counts = ElementTree.fromstring(junit.document(run)).attrib
        assert (counts["failures"] == counts["errors"] == "0") == (worst == SHIPS)


@pytest.mark.parametrize(
    "trouble",
    [
        {"state": "interrupted"},
        {"state": "running"},
        {"problems": [Problem(2, "a corpus file is damaged")]},
        {"suspects": [Suspect("one", "crash", CASE)]},
    ],
)
def test_trouble_that_names_no_model_lets_none_ship(trouble):
    run = green(labels=["one"])
    for field, value in trouble.items():
        setattr(run, field, value)
    assert shipping.verdicts(run) == {"a.onnx": {"one": UNJUDGED}, "b.onnx": {"one": UNJUDGED}}


def test_a_cell_and_the_headline_say_when_the_export_is_to_blame():
    run = green()
    run.whole.append(whole(WholeVerdict.FAILS, Blame.EXPORT))
    summary = markdown.summary(run)
    assert "| a.onnx | does not ship (the export is wrong) | ships |" in summary
    assert all("a.onnx at x=9: it differs." in one for one in (summary, html.page(run)))
    assert facts.headline(run).startswith("Does not ship: a.onnx on one. ")


def test_a_default_backend_that_skipped_a_site_is_not_said_to_ship():
    run = green()
    run.sites[0].verdicts["two"] = "not run"
    assert [row["two"].text for row in models.table(run).values()] == ["not run", SHIPS]
    run.sites[1].verdicts["two"] = "not run"
    assert [list(row) for row in models.table(run).values()] == [["one"], ["one"]]


def test_a_cell_says_that_its_model_was_not_run_whole():
    run = green(["a.pt2"], ["one"])
    run.whole.clear()
    assert models.table(run)["a.pt2"]["one"].text == "ships (sites only)"


def test_a_models_finding_names_the_ledger_entry_that_has_its_own_id():
    finding = bug()
    finding.ledger = LedgerEntry(finding.id, "one", "Pad drops a row")
    assert 'docs/ledger/one.md: "Pad drops a row"' in models.ledger_entry(finding)


def test_a_merge_keeps_each_models_verdict():
    runs = [green([name], ["one"]) for name in ("a.onnx", "b.onnx", "c.onnx")]
    runs[0].findings.append(bug(model="a.onnx"))
    runs[2].findings.append(bug(model="c.onnx"))
    cells = [row["one"] for row in shipping.verdicts(merged(runs)).values()]
    assert cells == [FAILS, SHIPS, FAILS]


def test_the_names_of_a_model_and_its_nodes_stay_text():
    run = green(["<i>|a.onnx"])
    run.findings.append(bug(model="<i>|a.onnx", node="<b>"))
    run.findings[0].affects.append(Affected("<i>|a.onnx", "<u>", "Pad(mode='<s>')"))
    for report in (html.page(run).partition("<h1>")[2], markdown.summary(run).replace("\\<", "")):
        assert not any(tag in report for tag in ("<i>|", "<b>", "<u>", "<s>"))


def test_a_bug_at_ten_nodes_is_one_sentence_and_a_list_after_the_table(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")  # a narrow terminal would wrap the call
    needs("onnxruntime")
    pools = " ".join(f"p{n} = MaxPool <{SAME}> (x)" for n in range(5))
    graph = f"(float[1, 2, h, w] x) => {Y} {{ {pools} y = Identity (p0) }}"
    for name in ("a", "b"):
        save(tmp_path, graph, name=name)
    save(tmp_path, f"(float[1, 2, 8, 8] x) => {Y} {{ y = MaxPool <{SAME}> (x) }}", name="fixed")
    (tmp_path / "cut.onnx").write_bytes(b"\x08")
    backend = runtime(tmp_path, ODD_WIDTHS)
    names = ["a.onnx", "b.onnx", "fixed.onnx", "cut.onnx"]
    done, run = check(tmp_path, *names, "-b", backend, "--input", "x=1,2,8,8")
    assert (done.status, run.findings) == (2, [])
    stored = json.loads((tmp_path / "run/run.json").read_text("utf-8"))["shipping"]
    assert [stored[name][backend] for name in names] == [SHIPS, SHIPS, SHIPS, UNJUDGED]

    done, run = check(tmp_path, *names[:2], "-b", backend, "--input", "x=1,2,8,8:9")
    (finding,) = run.findings
    assert done.status == 1 and finding.impact == "high"
    assert [(one.model, one.node) for one in finding.affects] == [
        (name, f"p{n}") for name in names[:2] for n in range(5)
    ]
    assert finding.summary.count("It affects") == 1 and len(finding.remarks) == 1
    in_order = [
        FAILS,
        "At 10 nodes of 2 models",
        "MaxPool(float32[1, 2, 8, 9], kernel_shape=[3, 3], pads=[1, 1, 1, 1])",
        "x=1,2,8,9",
        "p4 of b.onnx",
        "In MaxPool, ",
    ]
    saved = [(tmp_path / "run" / name).read_text("utf-8") for name in ("report.html", "summary.md")]
    for report in (done.out, *saved):
        places = [report.index(words) for words in in_order]
        assert places == sorted(places)

    command(tmp_path, "accept", "run")
    done, run = check(tmp_path, *names[:2], "-b", backend, "--input", "x=1,2,8,8:9")
    assert done.status == 0 and "ships (1 accepted bug)" in done.out
    assert run.findings[0].impact == "high"


def test_a_pattern_of_sizes_names_an_axis_that_torch_numbered_by_its_place(tmp_path):
    graph = f"(float[1, 2, h, s16] x) => {Y} {{ y = MaxPool <{SAME}> (x) }}"
    survey = SitePlan(OnnxSource(save(tmp_path, graph), reference=None, max_cells=10**6), {})
    pattern = size_pattern(survey, (64, 64), lambda point: point[0] % 2 == 1 or point[1] % 4 == 3)
    assert pattern == (
        "Changing one size of x=1,2,64,64, it fails where h is odd (tried 64 to 71) "
        "or x[3] % 4 is 3 (tried 64 to 71)."
    )


def test_pads_that_come_from_constants_alone_are_constant_in_a_sites_case(tmp_path):
    graph = f"""(float[1, 1, 4, 4] x) => {Y} <int64[4] half = {{0, 0, 1, 1}}>
    {{ p = Concat <axis = 0> (half, half)   y = Pad (x, p) }}"""
    source = OnnxSource(save(tmp_path, graph), reference=None, max_cells=1000)
    shapes = (("x", (1, 1, 4, 4)),)
    case = source.test(0, shapes, [], ()).cases()[0]
    assert dict(case.options)["pads"] == "constant"
    assert source.text(0, shapes) == "Pad(float32[1, 1, 4, 4], [0, 0, 1, 1, 0, 0, 1, 1])"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_an_onnx_file_and_its_exported_program_get_one_finding(tmp_path):
    needs("openvino")
    torch = pytest.importorskip("torch", reason="backend unavailable: torch")
    net = torch.nn.Sequential(torch.nn.ZeroPad2d(1), torch.nn.ConvTranspose2d(3, 8, 3, 2, 1))
    example = (torch.zeros(1, 3, 16, 16),)
    torch.onnx.export(net, example, tmp_path / "net.onnx", dynamo=False, opset_version=17)
    torch.export.save(torch.export.export(net, example), tmp_path / "net.pt2")
    seen = []
    for name in ("net.onnx", "net.pt2"):
        run = padfuzz.check([tmp_path / name], ["openvino"], out=tmp_path / "run", corpus=None)
        (finding,) = run.findings
        assert " into " in finding.affects[0].call and finding.ledger.backend == "openvino"
        seen.append((finding.id, finding.impact))
    assert seen[0] == seen[1] and seen[0][1] == "high"
