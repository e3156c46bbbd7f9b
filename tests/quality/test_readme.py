"""The search that the README shows."""

import padfuzz
from tests.needs import needs


def test_it_finds_the_bug_shown_and_reports_no_operator_that_was_not_asked_for(tmp_path):
    needs("onnxruntime")
    only = {"ops": ["max-pool"]}
    run = padfuzz.fuzz(["onnxruntime"], only=only, cases=200, seed=1, corpus=None, out=tmp_path)
    assert {finding.case.names for finding in run.findings} == {("max-pool",)}
    assert "onnxruntime-max-pool-wrong-shape-a71e31" in {finding.group for finding in run.findings}
