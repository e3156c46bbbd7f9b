"""padfuzz check and minimise: the commands that start from one case, or from models."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from padfuzz.cli.common import (
    Backends,
    CorpusFolder,
    MaxCells,
    MaxMemory,
    Out,
    PaddingOnly,
    Timeout,
    budget,
    settings,
    watched,
)

Files = Annotated[
    list[Path] | None,
    Argument(
        metavar="[CASE.json|ID|MODEL...]",
        help="A case, or models (.onnx, .pt2). Or use --shape.",
    ),
]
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
Observe = Annotated[
    str | None, Option(metavar="values", help="values, shape, gradient or weight-gradient.")
]
Inputs = Annotated[
    list[str] | None,
    Option("--input", metavar="NAME=1,3,64..160,64", help="A model's sizes or ranges. Repeats."),
]
Source = Annotated[
    str | None,
    Option(metavar="FILE.py:F", help="The model as it was written: F(inputs) gives its outputs."),
]
Tolerance = Annotated[
    float | None,
    Option(metavar="X", help="The difference that passes, as a share of an output's range."),
]
Fix = Annotated[
    Path | None,
    Option(metavar="OUT.onnx", help="Write a model with its failing sites mended, and check that."),
]
Debug = Annotated[
    bool,
    Option("--debug", help="First run the case with its prints and breakpoints on the terminal."),
]


def _command(name: str, doc: str) -> Callable[..., int]:
    def command(
        files: Files = None,
        shape: Shape = None,
        mode: Mode = None,
        dtype: Dtype = None,
        value: Value = None,
        pads: Pads = None,
        torch_pad: TorchPad = None,
        onnx_pads: OnnxPads = None,
        op: Operators = None,
        data: Data = None,
        observe: Observe = None,
        backend: Backends = None,
        padding_only: PaddingOnly = False,
        timeout: Timeout = None,
        out: Out = None,
        max_cells: MaxCells = None,
        max_memory: MaxMemory = None,
        inputs: Inputs = None,
        source: Source = None,
        tolerance: Tolerance = None,
        fix: Fix = None,
        corpus: CorpusFolder = None,
        debug: Debug = False,
    ) -> int:
        from padfuzz import launch
        from padfuzz.cli import cases, debugging, lookup
        from padfuzz.gate.opening import is_model
        from padfuzz.gate.standard import Standard
        from padfuzz.model.errors import BadInput
        from padfuzz.model.finding import Entry
        from padfuzz.model.result import Run
        from padfuzz.report.text import describe
        from padfuzz.sites import sizes
        from padfuzz.store import casefile

        given = settings()
        run = Run(command=name, padding_only=padding_only or given.padding_only)
        most_cells = max_cells or given.max_cells
        orders = {"--pads": pads, "--torch-pad": torch_pad, "--onnx-pads": onnx_pads}
        flags = (shape, mode, dtype, value, op, data, observe, *orders.values())
        if files and any(flag is not None for flag in flags):
            raise BadInput(f"give either the file {str(files[0])!r} or a case in flags, not both")
        backends = backend or given.backends
        if name == "minimise" and not backends:
            raise BadInput("minimise needs the backend that fails: -b BACKEND")
        limits = budget(given, timeout, max_memory)
        if files and any(map(is_model, files)):
            if debug:
                raise BadInput("--debug is for a case: give it the id of one of a model's findings")
            ranges = sizes.from_flags(inputs or [])
            known = corpus or given.corpus or Path("corpus")
            job = (run, files, ranges, backends, limits, out, known, most_cells)
            standard = Standard(source, tolerance)
            return watched(functools.partial(launch.check_models, *job, standard, fix))
        if files:
            entries = [lookup.entry(files[0], given.corpus, most_cells)]
            backends = backends or lookup.own_backend(entries[0])
            if name == "minimise":  # which may end at another case than the record's
                entries = [Entry(describe(entries[0].case), entries[0].case)]
        else:
            case = cases.from_flags(shape, mode, dtype, value, orders, op or [], data, observe)
            entries = [Entry(describe(case), casefile.check_size(case, most_cells))]
        if files and len(files) > 1:
            raise BadInput("give one case, or models; `padfuzz replay` runs several cases")
        if inputs:
            raise BadInput("--input is for a model; a case has --shape")
        if source is not None or tolerance is not None:
            raise BadInput("--source and --tolerance are for a model; a case has its oracle")
        if fix:
            raise BadInput("--fix is for a model; a case's finding has a workaround")
        if corpus:
            raise BadInput("--corpus is for a model; `padfuzz replay` judges a case by a corpus")
        if debug:
            debugging.run(entries, backends, limits)
        return watched(functools.partial(launch.run_cases, run, entries, backends, limits, out))

    command.__name__, command.__doc__ = name, doc
    return command


check = _command("check", "Run a case, or the padding sites of models, on all backends.")
minimise = _command("minimise", "Shrink a failing case, name its fault and write its repro.")
