"""The sentences about a whole run that every form of report shares."""

import shlex
from collections import Counter
from collections.abc import Iterator

from padfuzz.model.finding import Status
from padfuzz.model.group import URGENCY
from padfuzz.model.judge import Kind
from padfuzz.model.result import UNFINISHED, Backend, Discrepancies, Run, Verdict
from padfuzz.report import models
from padfuzz.report.text import count, describe
from padfuzz_backends.registry import BUILTIN

_FEW_CASES = 100  # a search that compared fewer says little, so the reader is warned
_MOST_LISTED = 10  # lines of one sort; run.json has the rest
_SUSPECT_REASONS = {
    UNFINISHED: "a call that had not answered when the time was up",
    Kind.UNREADABLE: "padfuzz cannot read the rewritten model, and a runtime fails on it",
}


def known_line(run: Run) -> str:
    known = [finding for finding in run.findings if finding.status is Status.KNOWN]
    if not known:
        return ""
    line = count(len(known), "known fault")
    if flaky := sum(finding.flaky for finding in known):
        line += f", {flaky} of them flaky"
    return f"{line}. `padfuzz report {run.folder or 'RUN_DIR'}` lists them."


def headline(run: Run) -> str:
    """What was found, how much was tested, and whether anything was left undone."""
    news = _finding_counts(run)
    if run.command == "conform":
        news = _suite_news(run) + news if run.findings else _suite_news(run)
    compared = sum(backend.compared for backend in run.backends.values())
    work = f"{count(compared, 'case')} compared on {count(len(run.backends), 'backend')}"
    if run.sites:
        tested = sum(site.tested for site in run.sites)
        work = f"{tested} of {count(len(run.sites), 'site')} tested, {work}"
    elif run.whole:
        work = f"No padding site, {count(len(run.whole), 'run')} of the whole model"
    seconds = f"{run.seconds:.1f}" if run.seconds < 10 else f"{run.seconds:.0f}"
    seed = "" if run.seed is None else f", seed {run.seed}"
    counts = f"{', '.join(news)}. {work} in {seconds} s{seed}."
    return " ".join([*models.conclusion(run), counts, *_left_undone(run)])


def _finding_counts(run: Run) -> list[str]:
    statuses = Counter(finding.status for finding in run.findings)
    if statuses[Status.NEW]:
        new = count(statuses[Status.NEW], "new finding")
    elif run.exit_status or run.state != "finished":
        new = "No new finding"
    else:
        new = "Nothing new"
    others = [status for status in URGENCY if status is not Status.NEW and statuses[status]]
    return [new, *(f"{statuses[status]} {status}" for status in others)]


def _left_undone(run: Run) -> Iterator[str]:
    if run.state == "running":
        yield "The run did not finish."
    elif run.state != "finished":
        yield "Interrupted."
    if run.problems or run.suspects:
        yield "The job was not done in full."
    if skipped := sum(backend.skipped for backend in run.backends.values()):
        yield f"{count(skipped, 'case')} skipped behind a crash or hang."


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


def warnings(run: Run) -> list[str]:
    """What limits the run's meaning without failing it."""
    lines = list(run.notes)
    if waived := sum(one.status is Status.NEW and not run.fails(one) for one in run.findings):
        findings = count(waived, "new finding")
        lines.append(f"{findings} not about padding did not fail the run, as padding-only is set.")
    if run.command in ("fuzz", "conform") and (line := _discrepancies(run)):
        lines.append(line)
    for label, backend in run.backends.items():
        lines += _backend_warnings(run, label, backend)
    return [*lines, *_uncompared(run), *_suspects(run)]


def _backend_warnings(run: Run, label: str, backend: Backend) -> Iterator[str]:
    if _compared_little(run, backend):
        yield f"{label} compared {_work(backend)}."
    if left := sum(one.backend == label and not one.complete for one in run.findings):
        named = "" if label in BUILTIN else f" -b {shlex.quote(label)}"
        yield (
            f"{label}: there was no time to complete {count(left, 'finding')}. "
            f"`padfuzz report {run.folder or 'RUN_DIR'}{named}` does, and so does `accept`."
        )
    if backend.supports:
        yield (
            f"{label} declined some sorts of case. To spend none on them, add this after it:\n"
            f"{backend.name.rpartition(':')[2]}.supports = {backend.supports!r}"
        )
    if backend.skipped:
        yield f"{label}: {count(backend.skipped, 'case')} skipped, as likely to crash or hang."
    for why, number in backend.unjudged.most_common(_MOST_LISTED):
        cases = f"{count(number, 'case')} that no runtime can judge"
        yield f"{label}: {cases} counted as unsupported, since {why}."
    if backend.tags:
        tags = ", ".join(f"{number:,} {tag}" for tag, number in sorted(backend.tags.items()))
        if backend.tags.keys() <= {"fused", "not fused"}:
            yield f"{label}, Pad before an operator: {tags}."
        else:
            yield f"{label}: {tags}."


def _compared_little(run: Run, backend: Backend) -> bool:
    if not backend.attempted:
        return bool(run.sites) or not run.whole  # a model with no site has no cases
    if run.command == "conform":  # a narrow backend lacks most of the suite, as its table says
        return False
    half = backend.attempted / 2
    if run.command == "fuzz" and backend.compared < min(_FEW_CASES, half + 1):
        return True
    return backend.judged < half


def _uncompared(run: Run) -> Iterator[str]:
    for one in run.uncompared[:_MOST_LISTED]:
        yield (
            f"{one.backend}: {count(one.count, 'failure')} that the baseline cannot run, and so no "
            f"regression, such as {describe(one.case)}: {one.kind}"
        )
    if len(run.uncompared) > _MOST_LISTED:
        yield f"run.json lists {len(run.uncompared) - _MOST_LISTED:,} more sorts of those."


def _suspects(run: Run) -> Iterator[str]:
    for one in run.suspects[:_MOST_LISTED]:
        why = _SUSPECT_REASONS.get(one.kind, f"{one.kind}, which has not been traced to a fault")
        yield f"{one.backend}: {count(one.count, 'suspect')}, such as {describe(one.case)}: {why}"
    if len(run.suspects) > _MOST_LISTED:
        yield f"run.json lists {len(run.suspects) - _MOST_LISTED:,} more sorts of suspect."


def _discrepancies(run: Run) -> str:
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
