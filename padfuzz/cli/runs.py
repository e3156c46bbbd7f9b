"""padfuzz accept, report and merge: the commands that read saved runs."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from padfuzz.cli.common import CorpusFolder, Out, budget, complain, console, settings, shown

if TYPE_CHECKING:
    from padfuzz.model.result import Run

Folder = Annotated[Path, Argument(metavar="RUN_DIR")]
Again = Annotated[
    list[str] | None,
    Option(
        "-b",
        "--backend",
        metavar="BACKEND",
        help="The run's backend, if it is not built in, to complete its findings. Repeats.",
    ),
]


def accept(
    folder: Folder,
    ids: Annotated[
        list[str] | None, Argument(metavar="[FINDING_ID]...", help="Default: all.")
    ] = None,
    into: CorpusFolder = None,
    link: Annotated[str, Option(metavar="URL", help="The upstream report.")] = "",
    backend: Again = None,
) -> None:
    """Record a run's findings in the corpus as known, and its results on the suite."""
    from padfuzz.model.errors import BadInput
    from padfuzz.report.text import printable
    from padfuzz.store import corpus, resultsfile, siterecords
    from padfuzz.store.runfolder import load_run

    if link.strip() and not re.fullmatch(r"https?://\S+", link.strip()):
        raise BadInput(f"--link: {link!r} is not an http or https address")
    target = into or settings().corpus or Path("corpus")
    run = load_run(folder)
    _complete(run, folder, ids or [], backend)
    chosen = corpus.chosen(run, ids or [])
    site_ids = siterecords.shown(run)
    with_cases = replace(run, findings=[one for one in chosen if one.id not in site_ids])
    steps = corpus.accept(with_cases, [], target, link.strip())
    of_sites = [one for one in chosen if one.id in site_ids]
    steps += siterecords.accept(run, of_sites, target, link.strip())
    if not ids:
        steps += resultsfile.accept(run, target)
    elif any(backend.results for backend in run.backends.values()):
        steps.append(("results of the suite", "not recorded, since findings were named"))
    if run.command == "conform" and run.state != "finished":
        steps.append(("results of the suite", "recorded only for a backend that the run finished"))
    lines = [f"{name}: {done}" for name, done in steps]
    print(printable("\n".join(lines) or "The run has no findings."))


def report(folder: Folder, backend: Again = None) -> None:
    """Show a saved run again, and complete the findings that it had no time for."""
    from padfuzz.report import html, terminal
    from padfuzz.store import files
    from padfuzz.store.runfolder import load_run

    run = load_run(folder)
    _complete(run, folder, [], backend)
    assert run.folder is not None
    if not (run.folder / "report.html").exists():  # the run was killed before it wrote one
        files.write(run.folder / "report.html", html.page(run))
    terminal.show(console(), run, every_card=True)


def _complete(run: "Run", path: Path, ids: list[str], backends: list[str] | None) -> None:
    # A copy under another name does not own its folder, whose run.json would be replaced.
    is_a_copy = path.is_file() and path.name != "run.json"
    if is_a_copy or all(finding.complete for finding in run.findings):
        return
    from padfuzz.campaign.completion import complete
    from padfuzz.execute import spec
    from padfuzz.store import corpus

    given = settings()
    named = spec.parse_all(backends or given.backends)
    limits = budget(given, timeout=None, max_memory=None)
    complete(run, corpus.chosen(run, ids), named, limits, complain)


def merge(folders: Annotated[list[Path], Argument(metavar="RUN_DIR...")], out: Out = None) -> int:
    """Merge run folders into one, with each finding once."""
    from padfuzz.store.merge import merged
    from padfuzz.store.runfolder import RunFolder, load_run

    run = merged([load_run(folder) for folder in dict.fromkeys(map(Path.resolve, folders))])
    RunFolder(run, out).finish()
    return shown(run)
