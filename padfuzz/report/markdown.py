"""issue.md in the shape of each project's bug template, and the summary for a CI job."""

import re

from padfuzz.model.finding import Finding, Status
from padfuzz.model.result import Backend, Run
from padfuzz.report import facts
from padfuzz.report.text import describe, one_line, printable

_ORT_PROVIDERS = {"cpu": "Default CPU", "cuda": "CUDA", "dml": "DirectML"}
# An underscore inside a word is never emphasis.
_MARKUP = re.compile(r"[\\`*\[\]<>|#@&~$!]|(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9])")


def plain(text: str) -> str:
    """One line that Markdown will not act on. Links to the web are left as they are."""
    words = one_line(text, 2000).split(" ")
    url = re.compile(r"https://[\w./#%?=-]+")
    return " ".join(w if url.fullmatch(w) else _MARKUP.sub(r"\\\g<0>", w) for w in words)


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def issue(finding: Finding, backend: Backend) -> str:
    near = describe(finding.nearest_pass) if finding.nearest_pass else ""
    notes = {
        "Trigger": finding.trigger,
        "Nearest case that passes": near,
        "Releases": finding.history,
    }
    what = "\n\n".join(
        [
            plain(finding.summary),
            *(f"**{name}:** {plain(text)}" for name, text in notes.items() if text),
            *map(plain, facts.caveats(finding, backend)),
        ]
    )
    repro = fenced(finding.repro, "python") + (
        f"\n\nThe script exits non-zero while the fault exists ({plain(finding.repro_status)})."
        + (" The model is also attached as `model.onnx`." if finding.model else "")
    )
    sections = _sections(backend, what, repro, _expected(finding))
    body = "\n\n".join(f"### {heading}\n\n{text}" for heading, text in sections)
    title = plain(finding.summary.rstrip("."))
    return f"# {title}\n\n{body}\n\nFound with padfuzz as `{finding.id}`.\n"


def _expected(finding: Finding) -> str:
    grids = "\n\n".join(
        f"{g.title}: {g.caption}\n{facts.grid_text(g)}".rstrip() for g in finding.grids
    )
    marked = any(cell.wrong for grid in finding.grids for row in grid.rows for cell in row)
    parts = [
        "**Expected and actual**" + ", with wrong cells in brackets" * marked + ":",
        fenced(grids),
    ]
    if finding.message:
        parts.append(fenced(finding.message))
    parts.append(f"**Why the expected result is right.** {plain(finding.why)}")
    opinions = facts.opinions(finding).items()
    if opinions:
        rows = [f"- {plain(said)}: {plain(', '.join(who))}" for said, who in opinions]
        parts += ["Other implementations, held against that result:", "\n".join(rows)]
    return "\n\n".join(parts)


def _sections(backend: Backend, what: str, repro: str, expected: str) -> list[tuple[str, str]]:
    system = "\n".join(
        f"- {name}: {plain(value)}"
        for name, value in (
            (plain(backend.library or backend.name), backend.version),
            ("Device", backend.device),
            ("Python", backend.python),
            ("NumPy", backend.numpy),
            ("Platform", backend.platform),
        )
    )
    whole = f"{what}\n\n{repro}\n\n{expected}"
    if backend.tracker == "pytorch":
        ask = "Add the output of `python -m torch.utils.collect_env` here."
        return [("\N{BUG} Describe the bug", whole), ("Versions", f"{system}\n\n{ask}")]
    if backend.tracker == "jax":
        return [("Description", whole), ("System info", system)]
    if backend.tracker == "onnx":
        return [("Describe the bug", what), ("System information", system),
                ("Reproduction instructions", repro), ("Expected behavior", expected)]  # fmt: skip
    if backend.tracker == "onnxruntime":
        os_name = backend.platform.partition("-")[0]
        arm = re.search("arm64|aarch64", backend.platform, re.IGNORECASE)
        return [
            ("Describe the issue", f"{what}\n\n{expected}"),
            ("To reproduce", repro),
            ("Platform", "Mac" if os_name == "macOS" else plain(os_name)),
            ("OS Version", plain(backend.platform)),
            ("ONNX Runtime Installation", "Released Package"),
            ("ONNX Runtime Version or Commit ID", plain(backend.version)),
            ("ONNX Runtime API", f"Python {plain(backend.python)}, NumPy {plain(backend.numpy)}"),
            ("Architecture", "ARM64" if arm else "X64"),
            ("Execution Provider", _ORT_PROVIDERS.get(backend.device, plain(backend.device))),
        ]
    if backend.tracker == "directml":  # its tracker has no template, and its faults are per driver
        system += "\n\nAdd the GPU driver's version here."
    return [("Description", what), ("To reproduce", repro), ("Results", expected),
            ("Environment", system)]  # fmt: skip


def summary(run: Run) -> str:
    """What a nightly run tells its owner: the news first, and known faults only as a count."""
    lines = [f"## padfuzz {plain(run.command)}", "", plain(facts.headline(run)), ""]
    lines += [f"- **Error:** {plain(problem.text)}" for problem in run.problems]
    lines += [
        f"- **{finding.status}** `{finding.id}`: {plain(finding.summary)}"
        for finding in facts.ranked(run)
        if finding.status is not Status.KNOWN
    ]
    lines += [
        "",
        "| Backend | Version | Compared | Refused | Unsupported | Findings |",
        "|---" * 6 + "|",
    ]
    lines += [
        f"| {plain(label)} | {plain(b.version)} | {b.compared:,} | {b.refused:,} "
        f"| {b.unsupported:,} | {facts.found_by(run, label)} |"
        for label, b in run.backends.items()
    ]
    return "\n".join([*lines, "", *(f"- {plain(line)}" for line in facts.warnings(run))]) + "\n"
