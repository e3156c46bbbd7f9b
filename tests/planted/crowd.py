"""The runtime with forty faults at once, and which of them a run's findings show."""

from collections import defaultdict
from typing import NamedTuple

import padfuzz
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.store import resultsfile
from tests.planted import operators
from tests.planted.search import backend

FAULTS = operators.CROWD


def write(folder, faults=FAULTS):
    """Returns the backend. It has one name whatever its faults, as builds of a library do."""
    folder.mkdir(exist_ok=True)
    source = f"runpy.run_path({operators.__file__!a})['with_faults']({list(faults)!r})"
    (folder / "runtime.py").write_text(f"import runpy\nrun = {source}\n")
    return f"onnx:{folder / 'runtime.py'}:run"


def shown(findings, faults=FAULTS):
    """For each finding, the faults of which any one alone makes its case fail."""
    found = {finding.id: [] for finding in findings}
    for name in faults:
        with Runner(spec.parse("onnx:" + backend(name, operators.__file__))) as runner:
            for finding, trial in zip(findings, runner.trials([f.case for f in findings])):
                found[finding.id] += [name] * bool(trial.kind)
    return found


class Score(NamedTuple):
    own: set  # the faults that have a finding which shows no other
    findings: float  # for each of those
    groups: float
    by_fault: dict


def score(findings):
    by_fault = defaultdict(list)
    for finding, faults in zip(findings, shown(findings).values()):
        by_fault[" + ".join(faults)].append(finding)
    own = by_fault.keys() & set(FAULTS)
    groups = {finding.group for finding in findings}
    return Score(own, len(findings) / len(own), len(groups) / len(own), by_fault)


def conform(folder, faults, ops, time=0.1):
    """The suite's cases of some operators, against the results in the folder's corpus."""
    backend, only = write(folder, faults), {"ops": ops}
    options = {"corpus": folder / "corpus", "out": folder / "run", "timeout": 30}
    return padfuzz.conform([backend], only=only, time=time, **options)


def with_one_more(folder, fault):
    """The run of all the faults, after the results of all but one were recorded."""
    ops = operators.FAULTS[fault]["ops"]
    before = conform(folder, [name for name in FAULTS if name != fault], ops)
    resultsfile.accept(before, folder / "corpus")
    return conform(folder, FAULTS, ops)
