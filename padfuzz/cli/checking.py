"""padfuzz check and minimise: the commands that start from one case."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from padfuzz.cli.common import Backends, MaxCells, MaxMemory, Out, Timeout, settings, watched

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
        from padfuzz import api
        from padfuzz.campaign import replay, sites
        from padfuzz.cli import cases, debugging, lookup
        from padfuzz.model.errors import BadInput
        from padfuzz.model.finding import Entry
        from padfuzz.model.result import Run
        from padfuzz.report.text import describe
        from padfuzz.store import casefile

        given, events = settings(), replay.events
        run, limit = Run(command=name), max_cells or given.max_cells
        orders = {"--pads": pads, "--torch-pad": torch_pad, "--onnx-pads": onnx_pads}
        if file is None:
            case = casefile.check_size(
                cases._from_flags(shape, mode, dtype, value, orders, op or [], data), limit
            )
            entries = [Entry(describe(case), case)]
        elif any(
            flag is not None for flag in (shape, mode, dtype, value, op, data, *orders.values())
        ):
            raise BadInput(f"give either the file {str(file)!r} or a case in flags, not both")
        elif file.suffix.lower() == ".onnx":
            planned = cases.planned_sites(file, inputs or [], limit, run)
            entries, events = sites.entries(planned), functools.partial(sites.events, planned)
        else:
            entries = [lookup.entry(file, given.corpus, limit)]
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
