"""padfuzz check, minimise and bisect: the commands that start from one case."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from padfuzz import api
from padfuzz.campaign.bisect import Bisection
from padfuzz.campaign.session import Listener, drive
from padfuzz.cli.common import Backends, MaxCells, MaxMemory, Out, Timeout, settings, watched
from padfuzz.model import ops, spelling
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput, naming
from padfuzz.model.finding import Entry
from padfuzz.model.result import Problem, Run
from padfuzz.report.text import describe
from padfuzz.store import casefile, onnxfile
from padfuzz.store.runfolder import RunFolder

File = Annotated[Path | None, Argument(metavar="CASE.json|MODEL.onnx", help="Or use --shape.")]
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
    ) -> int:
        given = settings()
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
        else:
            entries = _from_file(file, limit, run)
        backends = backend or given.backends
        if name == "minimise" and not backends:
            raise BadInput("minimise needs the backend that fails: -b BACKEND")
        budget = api._budget(
            given.timeout if timeout is None else timeout, max_memory or given.max_memory
        )
        return watched(functools.partial(api._run_entries, run, entries, backends, budget, out))

    command.__name__, command.__doc__ = name, doc
    return command


check = _command("check", "Run a case, or a model's Pad nodes, on all backends.")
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
    case = casefile.load_case(file, max_cells or given.max_cells)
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


def _from_file(file: Path, max_cells: int, run: Run) -> list[Entry]:
    if file.suffix.lower() != ".onnx":
        case = casefile.load_case(file / "case.json" if file.is_dir() else file, max_cells)
        return [Entry(describe(case), case)]
    model = onnxfile.read(file, max_cells)
    run.notes += model.notes
    run.problems += [Problem(2, error) for error in model.errors]
    return [Entry(f"{entry.name}: {describe(entry.case)}", entry.case) for entry in model.entries]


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
