"""junit.xml: a suite per backend. It has a failure or an error exactly when the run failed."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from padfuzz.model.finding import Finding, Status
from padfuzz.model.result import Run, Verdict, WholeRun, WholeVerdict
from padfuzz.report import models
from padfuzz.report.text import describe, one_line, printable


def document(run: Run) -> bytes:
    root = Element("testsuites", name="padfuzz", time=str(run.seconds))
    for label, backend in run.backends.items():
        suite = SubElement(root, "testsuite", name=printable(label))
        findings = {finding.id: finding for finding in run.findings if finding.backend == label}
        results = [result for result in run.results if result.backend == label]
        whole = [one for one in run.whole if one.backend == label and not one.finding]
        if not results and not whole:
            name = "suite" if backend.conformance else "search"
            SubElement(_test(suite, name), "system-out").text = f"{backend.compared} compared"
        for result in results:
            test = _test(suite, result.name)
            if result.fails:
                message = one_line(f"{result.verdict}: {result.detail}", 600)
                failure = SubElement(test, "failure", message=message, type=str(result.verdict))
                failure.text = f"findings/{result.finding}" if result.finding else None
            elif result.finding in findings:
                _mark(test, findings[result.finding], run)
            elif result.verdict is not Verdict.PASSING:
                SubElement(test, "skipped", message=one_line(f"{result.verdict}: {result.detail}"))
        for one in whole:
            _mark_whole(suite, one)
        for name in sorted(findings.keys() - {result.finding for result in results}):
            _mark(_test(suite, name), findings[name], run)
    troubles = [problem.text for problem in run.problems]
    if run.state == "interrupted":
        troubles.append("interrupted")
    if troubles:
        suite = SubElement(root, "testsuite", name="padfuzz")
        for number, text in enumerate(troubles, 1):
            SubElement(_test(suite, f"problem {number}"), "error", message=one_line(text))
    for element in (root, *root):
        for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(name, str(len(element.findall(f".//{tag}"))))
    for suite in root:
        suite.set("time", "0")
        suite.set("skipped", str(len(suite.findall(".//skipped"))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _test(suite: Element, name: str) -> Element:
    # Cases run in batches and are not timed, but some CI systems need the attribute.
    group = f"padfuzz.{suite.get('name')}"
    return SubElement(suite, "testcase", classname=group, name=printable(name), time="0")


def _mark_whole(suite: Element, whole: WholeRun) -> None:
    """A test for a run of a whole model. One that has a finding is reported by that."""
    test = _test(suite, f"{whole.model}, whole" + (f" at {whole.sizes}" if whole.sizes else ""))
    message = one_line(whole.detail, 600)
    if whole.fails_run:
        SubElement(test, "failure", message=message, type=str(whole.blame or whole.verdict))
    elif whole.verdict is WholeVerdict.UNDECIDED:
        SubElement(test, "error", message=message)
    elif whole.verdict is WholeVerdict.NOT_RUN:
        SubElement(test, "skipped", message=message)


def _mark(test: Element, finding: Finding, run: Run) -> None:
    message = one_line(f"{'flaky' if finding.flaky else finding.status}: {finding.summary}")
    if run.fails(finding):
        lines = [describe(finding.case), finding.trigger, finding.message, f"findings/{finding.id}"]
        if finding.affects:
            lines[:0] = [f"{label}: {line}" for label, line in models.first_node(finding)]
        failure = SubElement(test, "failure", message=message, type=str(finding.kind))
        failure.text = printable("\n".join(filter(None, lines)))
    elif finding.status is Status.FIXED:
        SubElement(test, "system-out").text = message
    else:
        SubElement(test, "skipped", message=message)
