"""How well findings describe planted faults. The tests and the benchmarks share these measures."""

import math
import random

from padfuzz import BadInput, Case
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.model import values
from padfuzz.model.order import order
from padfuzz_backends.contract import DTYPES, LAYOUTS, MODES
from tests.planted import operators, pairs
from tests.planted.search import backend, search

MOST_FINDINGS = 2  # for one fault


def hidden_in_pair(number, cases=5000):
    """The pair's findings, and those of its two faults that none of them stands for.

    A finding stands for a fault if its case fails on a kernel that has only that fault, and for
    no more than one.
    """
    findings = search(backend(f"pair_{number}", pairs.__file__), cases).findings
    shown = []
    for side in (0, 1):
        with Runner(spec.parse(backend(f"pair_{number}_{side}", pairs.__file__))) as runner:
            shown.append({f.id for f in findings if runner.trial(f.case).kind})
    hidden = [fault for fault, ids in zip(pairs.PAIRS[number], shown) if not ids]
    return findings, hidden or list(pairs.PAIRS[number][1:] if len(shown[0] | shown[1]) < 2 else ())


def around(case, rng):
    """A lone pad that tends to keep each trait of `case`. It shares no code with triage."""

    def kept(own, others):
        return own if rng.random() < 0.7 else rng.choice(others)

    axes = [(n, *pair) for n, pair in zip(case.shape, case.pads)]
    for _ in range(rng.choice((0, 0, 1, 2))):
        axes.insert(rng.randint(0, len(axes)), (rng.randint(1, 3), 0, 0))
    moved = [
        [number + rng.choice((0, 0, 0, 1, 1, 2, 3, 5, 8, -1, -2)) for number in axis]
        for axis in axes
    ]
    dtype, mode = kept(case.dtype, DTYPES), kept(case.mode, MODES)
    value = kept(case.value, values.specials(dtype)) if mode == "constant" else 0
    return Case(
        [axis[0] for axis in moved],
        [axis[1:] for axis in moved],
        mode,
        dtype,
        value or 7 * (mode == case.mode == "constant" and case.value != 0),
        kept(case.data, ("ramp", "negative")),
        kept(case.layout, LAYOUTS),
        options=case.options,
        observe=case.observe,
    )


def trigger_scores(label, finding, count=600):
    """The precision and recall of `predicts` on fresh cases, for a backend with one fault."""
    rng, cases = random.Random(1), {}
    dear = finding.kind == "hang" or "allocated" in finding.message
    for _ in range(50 * count):
        try:
            case = around(finding.case, rng)
        except BadInput:
            continue
        if case.extent < max(20_000, 4 * finding.case.extent):
            cases[case] = None
        if len(cases) == (60 if dear else count):
            break
    with Runner(spec.parse(label), Budget(short=dear)) as runner:
        trials = [t for t in runner.trials(list(cases)) if t.kind or t.passed]
    said = [(finding.predicts(t.case), bool(t.kind)) for t in trials]
    both = said.count((True, True))
    return both / max(both + said.count((True, False)), 1), both / max(
        both + said.count((False, True)), 1
    )


def flaws_of(findings, name):
    """What keeps the findings on a planted operator fault from naming it in a minimal case."""
    truth = operators.FAULTS[name]
    if not findings:
        return ["not found"]
    own = [f for f in findings if list(f.case.names) == truth["ops"]] or findings
    finding = min(own, key=lambda f: (f.diagnosis != truth["diagnosis"], order(f.case)))
    # On open cases, one mistake may also take or mix readings, and each of those is a finding.
    wrong = [f for f in own if f.case.category != "open"] or own
    named = (truth["diagnosis"], *operators.ALSO_TRUE.get(name, ()))
    checks = {
        f"{len(wrong)} findings": len(wrong) <= MOST_FINDINGS,
        "another chain": list(finding.case.names) == truth["ops"],
        f"diagnosed as {finding.diagnosis}": None in named or finding.diagnosis in named,
        "not minimal": finding.minimal and math.prod(finding.case.shape) <= truth["cells"],
        "no verified repro": all(f.repro_status == "verified" for f in findings),
    }
    return [problem for problem, holds in checks.items() if not holds]
