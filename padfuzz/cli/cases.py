"""padfuzz check, minimise and bisect: the commands that start from one case."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from padfuzz import api
from padfuzz.campaign import replay, sites
from padfuzz.campaign.bisect import Bisection
from padfuzz.campaign.session import Listener, drive
from padfuzz.cli import debugging
from padfuzz.cli.common import Backends, MaxCells, MaxMemory, Out, Timeout, settings, watched
from padfuzz.model import ops, spelling
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput, naming
from padfuzz.model.finding import Entry
from padfuzz.model.result import Run
from padfuzz.report.text import describe
from padfuzz.store import casefile, corpus, onnxfile, onnxsites
from padfuzz.store.runfolder import REPORTS, RunFolder

File = Annotated[Path | None, Argument(metavar="CASE.json|MODEL.onnx|ID", help="Or use --shape.")]
Shape = Annotated[str | None, Option(metavar="1,3,4,4", help="The input's sizes.")]
Mode = Annotated[str | None, Option(metavar="M", help="constant, reflect, edge, wrap, symmetric.")]
Dtype = Annotated[str | None, Option(metavar="D", help="Default: float32.")]
Value = Annotated[str | None, Option(metavar="V", help="The fill. Default: 0.")]
Pads = Annotated[str | None, Option(metavar="0:0,1:2", help="before:after, for every axis.")]
TorchPad = Annotated[str | None, Option(metavar="1,2", help="In pairs, last axis first.")]
OnnxPads = Annotated[str | None, Option(metavar="0,1,0,2", help="All befores, then all afters.")]
Operators = Annotated[
    list[str] | None,
    Option(
        metavar="'max-pool kernel=3 pads=1:0'", help="An operator, after the pad if any. Repeats."
    ),
]
Data = Annotated[
    str | None, Option(metavar="ramp", help="ramp, negative, mixed or a list of values.")
]
Inputs = Annotated[
    list[str] | None,
    Option("--input", metavar="NAME=1,3,224,224", help="Fix a model's open sizes. Repeats."),
]
Debug = Annotated[
    bool,
    Option("--debug", help="First run the case with its prints and breakpoints on the terminal."),
]


def _command(name: str, doc: str) -> Callable[..., int]:
    def command(
        file: File = None,
        shape: Shape = None,
        mode: Mode = None,
        dtype: Dtype = None,
        value: Value = None,
        pads: Pads = None,
        torch_pad: TorchPad = None,
        onnx_pads: OnnxPads = None,
        op: Operators = None,
        data: Data = None,
        backend: Backends = None,
        timeout: Timeout = None,
        out: Out = None,
        max_cells: MaxCells = None,
        max_memory: MaxMemory = None,
        inputs: Inputs = None,
        debug: Debug = False,
    ) -> int:
        given, events = settings(), replay.events
        run, limit = Run(command=name), max_cells or given.max_cells
        orders = {"--pads": pads, "--torch-pad": torch_pad, "--onnx-pads": onnx_pads}
        if file is None:
            case = casefile.check_size(
                _from_flags(shape, mode, dtype, value, orders, op or [], data), limit
            )
            entries = [Entry(describe(case), case)]
        elif any(
            flag is not None for flag in (shape, mode, dtype, value, op, data, *orders.values())
        ):
            raise BadInput(f"give either the file {str(file)!r} or a case in flags, not both")
        elif file.suffix.lower() == ".onnx":
            planned = _sites(file, inputs or [], limit, run)
            entries, events = sites.entries(planned), functools.partial(sites.events, planned)
        else:
            case = casefile.load_case(_case_file(file, given.corpus), limit)
            entries = [Entry(describe(case), case)]
        if inputs and events is replay.events:
            raise BadInput("--input is for a model; a case has --shape")
        backends = backend or given.backends
        if name == "minimise" and not backends:
            raise BadInput("minimise needs the backend that fails: -b BACKEND")
        budget = api._budget(
            given.timeout if timeout is None else timeout, max_memory or given.max_memory
        )
        if debug:
            debugging.run(entries, backends, budget)
        job = functools.partial(api._run_entries, run, entries, backends, budget, out)
        return watched(functools.partial(job, events=events))

    command.__name__, command.__doc__ = name, doc
    return command


check = _command("check", "Run a case, or a model's padding sites, on all backends.")
minimise = _command("minimise", "Shrink a failing case, name its fault and write its repro.")


def bisect(
    file: Annotated[Path, Argument(metavar="CASE.json")],
    backend: Annotated[str, Option("-b", "--backend", metavar="BACKEND")],
    first: Annotated[str, Option("--from", metavar="VERSION")],
    last: Annotated[str, Option("--to", metavar="VERSION")],
    timeout: Timeout = None,
    out: Out = None,
    max_cells: MaxCells = None,
    max_memory: MaxMemory = None,
) -> int:
    """Find the first bad or the first fixed release."""
    given = settings()
    case = casefile.load_case(_case_file(file, given.corpus), max_cells or given.max_cells)
    budget = api._budget(
        given.timeout if timeout is None else timeout, max_memory or given.max_memory
    )

    def job(listener: Listener) -> Run:
        run = Run(command="bisect")
        history = Bisection(run, case, backend, listener)
        return drive(
            RunFolder(run, out), functools.partial(history.events, first, last), budget, listener
        )

    return watched(job)


def _case_file(given: Path, own_corpus: Path | None) -> Path:
    """A file, a finding's folder, or the id of a finding in a nearby run or a corpus."""
    if given.exists() or not re.fullmatch(r"[a-z0-9][a-z0-9._-]{5,}(?<!\.json)", str(given)):
        return given / "case.json" if given.is_dir() else given
    folders = [*Path().glob("*/findings/*/"), *REPORTS.glob("*/findings/*/")]
    folders.sort(key=lambda folder: folder.stat().st_mtime, reverse=True)
    found = [(folder.name, folder / "case.json") for folder in folders]
    for entry in corpus.read([own_corpus or Path("corpus"), corpus.builtin()]).entries:
        found += [(entry.known.id, Path(entry.name))] if entry.known else []
    exact = [pair for pair in found if pair[0] == given.name]
    matches = exact or [
        (k, v) for k, v in found if k.startswith(given.name) or k.endswith(given.name)
    ]
    if len(dict(matches)) != 1:
        why = f"it could be {', '.join(dict(matches))}" if matches else "no such file or finding"
        raise BadInput(f"{given}: {why}")
    return matches[0][1]


def _sites(file: Path, flags: Sequence[str], max_cells: int, run: Run) -> list[onnxsites.Planned]:
    shapes = {}
    for flag in flags:
        name, _, sizes = flag.rpartition("=")
        if not name or name.strip() in shapes:
            raise BadInput(f"--input: give each input once, as NAME=1,3,224,224, not {flag!r:.60}")
        shapes[name.strip()] = spelling.integers("--input", sizes)
        if min(shapes[name.strip()], default=0) < 0:
            raise BadInput(f"--input: {name}: no size may be negative")
    model = onnxfile.Model(file, shapes)
    planned = onnxsites.plan(model, max_cells)
    if not any(one.cases for one in planned):
        others = f" (and {len(planned) - 1} more sites)" * bool(planned[1:])
        raise BadInput(f"{file}: {planned[0].site.node}{others}: {planned[0].site.why}")
    if model.open:
        run.notes.append(
            f"The model leaves sizes open, so {model.flags()} stands in. Give your own."
        )
    return planned


def _from_flags(
    shape: str | None,
    mode: str | None,
    dtype: str | None,
    value: str | None,
    orders: dict[str, str | None],
    operators: Sequence[str] = (),
    data: str | None = None,
) -> Case:
    given = {flag: text for flag, text in orders.items() if text is not None}
    pads = bool(given or mode or value or not operators)
    if shape is None or (pads and (mode is None or len(given) != 1)):
        raise BadInput(
            "give a case file, a model, or --shape with --op, or with --mode and one of "
            + ", ".join(orders)
        )
    sizes, name = spelling.integers("--shape", shape), spelling.dtype(dtype or "float32")
    Case((), (), dtype=name)  # names a bad dtype before the fill is read for it
    content: Any = (data or "ramp").strip().lower()
    if not content.isalpha() or content in ("nan", "inf"):
        content = [
            spelling.scalar("--data", word, name) for word in re.findall(r"[^\s,\[\]]+", content)
        ]
    with naming("--op"):
        chain = list(map(ops.from_text, operators))
    if not pads:
        return Case(sizes, dtype=name, data=content, ops=chain)
    fill, pairs = (
        spelling.scalar("--value", value or "0", name),
        spelling.pads(*given.popitem(), len(sizes)),
    )
    pad = Case(sizes, pairs, spelling.mode(mode or ""), name, fill, content)
    return Case(sizes, dtype=name, data=content, ops=[*pad.ops, *chain]) if chain else pad
