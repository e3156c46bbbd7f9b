"""What the compilers of ONNX share: one model may hold many cases, so that it is compiled once."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np

from ..adapter import Adapter, Job, Script, Unavailable, Unsupported
from ..dialects import onnx_
from ..dialects.onnx_model import side_by_side
from ..source import imported


class Compiler(Adapter):
    batch = 64
    imports: str

    def call(self, job: Job) -> str:
        """A template over `model` that makes the list `outputs` of the list `inputs`."""
        raise NotImplementedError

    def script(self, job: Job) -> Script:
        graph = onnx_.build(job)
        args = {"model": graph.model, "forms": forms(job), **graph.feeds}
        fed = "".join(f", {{{name}}}" for name in graph.feeds)
        call = f"inputs = [x{fed}]\n{self.call(job)}\n{onnx_.results(job)} = outputs"
        return Script(self.imports, call, args, note=graph.text, model=graph.model)

    def kind(self, job: Job) -> object:
        return job.options["opset"]

    def together(self, jobs: Sequence[Job], inputs: Sequence[Any]) -> dict[int, Mapping[str, Any]]:
        graphs = {at: onnx_.build(job, tag=f"_{at}") for at, job in enumerate(jobs)}
        model, inputs = side_by_side([*graphs.values()]), [*onnx_.packed(graphs, inputs).values()]
        every = [form for job in jobs for form in forms(job)]
        scope = {**imported(self.imports), "model": model, "forms": every, "inputs": inputs}
        exec(self.call(jobs[0]).format(model="model", forms="forms"), scope)
        return onnx_.unpacked(graphs, jobs, scope["outputs"])

    def prove(self) -> None:
        """Passes and flags come and go, and a missing one must not look like a refusal."""
        options = {name: values[0] for name, values in self.contract.options.items()}
        options.update(self.contract.cheap)  # which needs the most of them
        imported(self.imports)
        try:
            job = Job.plain((2,), "float32", ((1, 1),), **options)
            Compiler.together(self, [job], [np.ones(2, "f")])
        except Exception as error:
            raise Unavailable(f"this release does not run the simplest pad: {error}") from None


def inference(job: Job, imports: str, call: str) -> Script:
    """`call` is a template over `model` that leaves the output's inferred sizes in `y`."""
    graph = onnx_.build(job)
    pads = [step for step in job.ops if step["op"] == "pad"]
    if any(step["mode"] != "constant" and 0 in step["shape"] for step in pads):
        raise Unsupported("inference gives sizes, not whether there is a cell to copy")
    return Script(imports, call, {"model": graph.model}, note=graph.text, model=graph.model)


def forms(job: Job) -> list[tuple[int, str]]:
    """The rank and dtype of each output."""
    last = job.ops[-1]
    dtypes = (last.get("out_dtype", last["dtype"]), "int64")
    return [(len(last["out"]), dtype) for dtype in dtypes[: len(job.outputs)]]
