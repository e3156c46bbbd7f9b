"""The counts in a run's tables: conformance, verdicts, coverage and divergences."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from padfuzz.model.features import BOUNDARIES
from padfuzz.model.group import URGENCY
from padfuzz.model.ops import OPS
from padfuzz.model.result import Backend, Conformance, Run, Verdict
from padfuzz_backends.contract import ALL_MODES, DTYPES, MODES

# Modes and boundaries that no case has together.
IMPOSSIBLE = {("constant", "oversize"), ("edge", "oversize"), ("constant", "empty growth")}


def conformance(backend: Backend) -> dict[str, Conformance]:
    """A row for each operator that the backend supports, one for the rest, and the total."""
    counts = backend.conformance
    if not counts:
        return {}
    names = [name for name in (*OPS, "chains") if name in counts]
    rows = {name: counts[name] for name in names if counts[name].passed or counts[name].failed}
    if len(rows) < len(names):
        rows["others"] = sum((counts[name] for name in names if name not in rows), Conformance())
    rows["all"] = sum(counts.values(), Conformance())
    return rows


def share(counts: Conformance) -> str:
    """The percentage of supported cases that passed, rounded down so that 100% means all."""
    if not (supported := counts.passed + counts.failed):
        return ""
    return f"{1000 * counts.passed // supported / 10:g}%"


def found_by(run: Run, label: str) -> str:
    statuses = Counter(finding.status for finding in run.findings if finding.backend == label)
    return (
        ", ".join(f"{statuses[status]} {status}" for status in URGENCY if statuses[status]) or "0"
    )


def verdicts(run: Run, label: str) -> dict[Verdict, int]:
    counts = Counter(result.verdict for result in run.results if result.backend == label)
    return {verdict: counts[verdict] for verdict in Verdict}


def coverage(backend: Backend) -> dict[str, dict[str, dict[str, int]]]:
    """Three tables of the cases run, each with a row per mode. A zero is something never run."""
    by_boundary: Counter[tuple[str, str]] = Counter()
    by_dtype: Counter[tuple[str, str]] = Counter()
    by_operator: Counter[tuple[str, str]] = Counter()
    for key, number in backend.coverage.items():
        subject, mode, dtype, boundary = key.split("/")[:4]
        # Chains are too many for a column each.
        operator = re.sub(r"\S*\+\S*", "chain", subject)
        by_boundary[mode, boundary] += number
        by_dtype[mode, dtype] += number
        by_operator[mode, operator] += number
    seen = {mode for mode, _ in by_operator}
    modes = [mode for mode in ALL_MODES if mode in MODES or mode in seen]
    operators = sorted({operator for _, operator in by_operator})

    def table(
        totals: Counter[tuple[str, str]], columns: Iterable[str]
    ) -> dict[str, dict[str, int]]:
        return {mode: {column: totals[mode, column] for column in columns} for mode in modes}

    return {
        "class": table(by_boundary, BOUNDARIES),
        "dtype": table(by_dtype, DTYPES),
        "operator": table(by_operator, operators),
    }


class PairCoverage(NamedTuple):
    """How many of one operator's pairs of traits were compared, and what never was."""

    compared: int
    possible: int
    never: list[str]

    @property
    def share(self) -> str:
        """Rounded down, so that 100% leaves nothing out."""
        return f"{100 * self.compared // self.possible}%"


def reach(backend: Backend) -> dict[str, PairCoverage]:
    every = {
        op: PairCoverage(*pairs.counts(), pairs.never()) for op, pairs in backend.pairs.items()
    }
    return {op: one for op, one in every.items() if one.possible}


def divergences(run: Run) -> dict[tuple[str, str], dict[str, str]]:
    """What each backend does with each sort of open case on which the backends disagree.

    A key is an operator or a pad's mode, and the sort of case. Operators come first.
    """
    seen: dict[tuple[str, str], dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for label, backend in run.backends.items():
        for key, number in backend.behaviour.items():
            mode, edge, did = key.split("/")
            seen[mode, edge][label][did] += number
    table = {}
    for subject, edge in sorted(seen, key=lambda key: (key[0] in MODES, key)):
        row = {label: _behaviour(did) for label, did in seen[subject, edge].items()}
        if len(set(row.values())) > 1:
            table[subject, edge] = row
    return table


def _behaviour(did: Counter[str]) -> str:
    words = sorted(set(did) - {"refuses", "accepts"})
    # Plain "accepts" means that the readings coincided, which adds nothing to a named one.
    if not words and did["accepts"]:
        words.append("accepts")
    if did["refuses"]:
        words.append("refuses some" if words else "refuses")
    return ", ".join(words)
