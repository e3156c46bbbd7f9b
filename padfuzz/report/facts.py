"""What every form of report says about a run, worked out once."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from padfuzz.model.features import BOUNDARIES
from padfuzz.model.finding import Finding, Grid, Status
from padfuzz.model.group import URGENCY, groups
from padfuzz.model.judge import Kind
from padfuzz.model.ops import OPS
from padfuzz.model.result import UNFINISHED, Backend, Conformance, Discrepancies, Run, Verdict
from padfuzz.report.text import count, describe
from padfuzz_backends.contract import ALL_MODES, DTYPES, MODES
from padfuzz_backends.registry import BUILTIN

# Modes and boundaries that no case has together.
IMPOSSIBLE = {("constant", "oversize"), ("edge", "oversize"), ("constant", "empty growth")}
_FEW = 100  # cases, in a search
_LISTED = 10  # sorts of suspect
_DOUBTS = {
    UNFINISHED: "a call that had not answered when the time was up",
    Kind.UNREADABLE: "padfuzz cannot read the rewritten model, and a runtime fails on it",
}
WINE = "Seen under Wine, not on Windows hardware, so Wine may be the cause."
_ACCOUNTED = ("fuzz", "conform")


def ranked(run: Run) -> list[Finding]:
    return [finding for group in groups(run.findings) for finding in group]


def impact(finding: Finding) -> str:
    return f"{finding.impact}, not about padding" if finding.without_padding else finding.impact


def example(finding: Finding) -> str:
    if finding.example is None:
        return ""
    return f"{describe(finding.example, finding.operators)}: it {finding.example_result}"


def report_link(finding: Finding) -> str:
    if finding.link and finding.link_state:
        return f"{finding.link} ({finding.link_state})"
    return finding.link


def releases(finding: Finding) -> str:
    if finding.history or not finding.first_bad:
        return finding.history
    return f"The first bad release is {finding.first_bad}."


def known_line(run: Run) -> str:
    known = [finding for finding in run.findings if finding.status is Status.KNOWN]
    if not known:
        return ""
    line = count(len(known), "known fault")
    if flaky := sum(finding.flaky for finding in known):
        line += f", {flaky} of them flaky"
    return f"{line}. `padfuzz report {run.folder or 'RUN_DIR'}` lists them."


def headline(run: Run) -> str:
    statuses = Counter(finding.status for finding in run.findings)
    calm = "No new finding" if run.exit_status or run.state != "finished" else "Nothing new"
    parts = [count(statuses[Status.NEW], "new finding") if statuses[Status.NEW] else calm]
    parts += [f"{statuses[status]} {status}" for status in URGENCY[1:] if statuses[status]]
    if run.command == "conform":
        parts = [*_suite_news(run), *(parts if run.findings else [])]
    compared = sum(backend.compared for backend in run.backends.values())
    work = f"{count(compared, 'case')} compared on {count(len(run.backends), 'backend')}"
    seed = "" if run.seed is None else f", seed {run.seed}"
    if run.sites:
        work = (
            f"{sum(s.tested for s in run.sites)} of {count(len(run.sites), 'site')} tested, {work}"
        )
    state = {"finished": "", "running": " The run did not finish."}.get(run.state, " Interrupted.")
    state += " The job was not done in full." if run.problems or run.suspects else ""
    if skipped := sum(backend.skipped for backend in run.backends.values()):
        state += f" {count(skipped, 'case')} skipped behind a crash or hang."
    return f"{', '.join(parts)}. {work} in {run.seconds:.{int(run.seconds < 10)}f} s{seed}.{state}"


def _suite_news(run: Run) -> list[str]:
    seen = Counter(result.verdict for result in run.results)
    words = {
        Verdict.CHANGED: "worse than on the baseline" if run.baseline else "changed",
        Verdict.NEW: "failed",
        Verdict.FIXED: "fixed",
        Verdict.FLAKY: "varied",
    }
    news = [
        f"{count(seen[verdict], 'case')} {did}" for verdict, did in words.items() if seen[verdict]
    ]
    return news or ["Nothing new" if run.state == "finished" else "Nothing new so far"]


def conformance(backend: Backend) -> dict[str, Conformance]:
    """The operators that it has, in the usual order, and then the sum of all."""
    counts = backend.conformance
    names = [name for name in (*OPS, "chains") if name in counts]
    rows = {name: counts[name] for name in names if counts[name].passed or counts[name].failed}
    if len(rows) < len(names):
        rows["others"] = sum((counts[name] for name in names if name not in rows), Conformance())
    return rows | {"all": sum(counts.values(), Conformance())} if counts else {}


def share(counts: Conformance) -> str:
    """Of the supported cases, those that passed. It is rounded down, so 100% means all."""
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


def warnings(run: Run) -> list[str]:
    """What limits the run's meaning without failing it."""
    lines = [*run.notes, *filter(None, [accounts(run) if run.command in _ACCOUNTED else ""])]
    for label, backend in run.backends.items():
        scarce = run.command == "fuzz" and backend.compared < min(_FEW, backend.attempted / 2 + 1)
        # A narrow backend lacks most of the suite, and its table says so.
        mostly_not = run.command != "conform" and backend.judged < backend.attempted / 2
        if scarce or mostly_not or not backend.attempted:
            lines.append(f"{label} compared {_work(backend)}.")
        if left := sum(one.backend == label and not one.complete for one in run.findings):
            named = "" if label in BUILTIN else f" -b {shlex.quote(label)}"
            lines.append(
                f"{label}: there was no time to complete {count(left, 'finding')}. "
                f"`padfuzz report {run.folder or 'RUN_DIR'}{named}` does, and so does `accept`."
            )
        if backend.supports:
            lines.append(
                f"{label} declined some sorts of case. To spend none on them, add this after it:\n"
                f"{backend.name.rpartition(':')[2]}.supports = {backend.supports!r}"
            )
        if backend.skipped:
            lines.append(
                f"{label}: {count(backend.skipped, 'case')} skipped, as likely to crash or hang."
            )
        for why, number in backend.unjudged.most_common(_LISTED):
            cases = f"{count(number, 'case')} that no runtime can judge"
            lines.append(f"{label}: {cases} counted as unsupported, since {why}.")
        if backend.tags:
            tags = ", ".join(f"{number:,} {tag}" for tag, number in sorted(backend.tags.items()))
            fusion = backend.tags.keys() <= {"fused", "not fused"}
            lines.append(f"{label}{', Pad before an operator' * fusion}: {tags}.")
    lines += [
        f"{one.backend}: {count(one.count, 'failure')} that the baseline cannot run, and so no "
        f"regression, such as {describe(one.case)}: {one.kind}"
        for one in run.uncompared[:_LISTED]
    ]
    if len(run.uncompared) > _LISTED:
        lines.append(f"run.json lists {len(run.uncompared) - _LISTED:,} more sorts of those.")
    lines += [
        f"{one.backend}: {count(one.count, 'suspect')}, such as {describe(one.case)}: "
        + _DOUBTS.get(one.kind, f"{one.kind}, which has not been traced to a fault")
        for one in run.suspects[:_LISTED]
    ]
    if len(run.suspects) > _LISTED:
        lines.append(f"run.json lists {len(run.suspects) - _LISTED:,} more sorts of suspect.")
    return lines


def accounts(run: Run) -> str:
    """What became of the discrepancies."""
    total = sum((backend.discrepancies for backend in run.backends.values()), Discrepancies())
    uncompared = sum(one.count for one in run.uncompared)
    ends = {
        "of findings": total.findings,
        "of known faults": total.known,
        f"also on {run.baseline}": total.baseline - uncompared,
        f"of cases that {run.baseline} cannot run": uncompared,
        "unaccounted for": total.suspects,
    }
    parts = ", ".join(f"{number:,} {end}" for end, number in ends.items() if number)
    return f"Discrepancies: {parts}." if parts else ""


def _work(backend: Backend) -> str:
    compared = f"only {backend.compared:,}" if backend.compared else "none"
    ends = {
        "unsupported": backend.unsupported,
        "refused": backend.refused,
        "crashed or hung": backend.fatal,
    }
    rest = ", ".join(f"{number:,} {end}" for end, number in ends.items() if number)
    work = f"{compared} of its {count(backend.attempted, 'case')}"
    return f"{work} ({rest})" if rest else work


def tested(finding: Finding) -> str:
    """How its trigger did on cases that were drawn after it was made."""
    if finding.conditions is None:
        return ""
    (failed, inside), (missed, outside) = finding.conditions.inside, finding.conditions.outside
    if not inside and not outside:
        return "It was not checked on fresh cases."
    counts = []
    if inside:
        counts.append(f"{failed} of {inside} inside it")
    if outside:
        counts.append(f"{missed} of {outside} outside it")
    return f"Of fresh cases near this one, {' and '.join(counts)} failed in this way."


def caveats(finding: Finding, backend: Backend) -> list[str]:
    lines = [finding.before] if finding.before else []
    lines += finding.remarks
    if finding.was_fixed_in and finding.status is Status.NEW:
        lines.append(f"The corpus has it as fixed in {finding.was_fixed_in}.")
    if finding.without_padding:
        lines.append("It is not about padding: none is needed.")
    if finding.flaky:
        lines.append(f"Flaky: it failed {finding.failed} of {finding.runs} runs.")
    if not finding.minimal:
        lines.append("This case may not be the smallest that fails.")
    if not finding.complete:
        lines.append("The search ended before all was tried: an example, a trigger and the repro.")
    if "Wine" in backend.platform:
        lines.append(WINE)
    return lines


def opinions(finding: Finding) -> dict[str, list[str]]:
    """The other backends, grouped by what they made of the case."""
    said = defaultdict(list)
    for label, opinion in sorted(finding.agreement.items(), key=lambda item: item[::-1]):
        said[opinion].append(label)
    return {opinion: labels for opinion, labels in said.items() if opinion != "unsupported"}


def grid_text(grid: Grid) -> str:
    """Wrong cells are in brackets, so the marks survive without colour."""
    rows = [
        [f"[{c.text}]" if c.wrong else f"({c.text})" if c.read else f" {c.text} " for c in row]
        for row in grid.rows
    ]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("".join(map(str.rjust, row, widths)).rstrip() for row in rows)


def coverage(backend: Backend) -> dict[str, dict[str, dict[str, int]]]:
    """Cases run: for each way of slicing them, a row per mode. A zero is something never run."""
    cells = [(key.split("/"), number) for key, number in backend.coverage.items()]
    for place, _ in cells:  # chains are too many for a column each
        place[0] = re.sub(r"\S*\+\S*", "chain", place[0])
    modes = [m for m in ALL_MODES if m in MODES or any(place[1] == m for place, _ in cells)]
    subjects = sorted({place[0] for place, _ in cells})

    def table(field: int, columns: Iterable[str]) -> dict[str, dict[str, int]]:
        totals: Counter[tuple[str, str]] = Counter()
        for place, number in cells:
            totals[place[1], place[field]] += number
        return {mode: {column: totals[mode, column] for column in columns} for mode in modes}

    return {
        "class": table(3, BOUNDARIES),
        "dtype": table(2, DTYPES),
        "operator": table(0, subjects),
    }


class PairCoverage(NamedTuple):
    """Of one operator's pairs of traits."""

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
    """By operator or mode and sort of open case, what each backend does, where they differ."""
    seen: dict[tuple[str, str], dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for label, backend in run.backends.items():
        for key, number in backend.behaviour.items():
            mode, edge, did = key.split("/")
            seen[mode, edge][label][did] += number
    table = {
        place: {label: _habit(did) for label, did in row.items()} for place, row in seen.items()
    }
    rows = sorted(table.items(), key=lambda row: (row[0][0] in MODES, row[0]))
    return {place: row for place, row in rows if len(set(row.values())) > 1}


def _habit(did: Counter[str]) -> str:
    """Plain "accepts" means that the readings coincided, which adds nothing to a named one."""
    accepted = sorted(set(did) - {"refuses", "accepts"}) or (["accepts"] if did["accepts"] else [])
    if did["refuses"]:
        return ", ".join([*accepted, "refuses some" if accepted else "refuses"])
    return ", ".join(accepted)
