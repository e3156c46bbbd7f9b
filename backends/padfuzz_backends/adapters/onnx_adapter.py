"""The base of every backend that is given ONNX models.

A runtime states once, as Python source, how it runs a model. That source runs a single case,
several cases packed into one model, and the probes and whole models of `padfuzz check MODEL`.
Every repro prints it. It has these placeholders:

    $model          the model's bytes
    $feeds          a dict of the input arrays, by name
    $inputs         a list of the input arrays, in the model's order
    $output_names   a list of the outputs' names
    $output_forms   a list of each output's rank and dtype
    $results        what the list of output arrays is assigned to

For a case, the values are written into the source, so that its repro is short. For any other
model they are read from the variables `model` and `feeds`.
"""

from __future__ import annotations

import functools
from string import Template
from typing import Any, Mapping, NamedTuple, Sequence

from ..adapter import Adapter, Job, ModelScript, Script, Unsupported
from ..dialects import onnx_
from ..dialects.onnx_model import Graph, side_by_side
from ..models import execute

_DECLARED = "onnx.load_from_string(model).graph.output"
_FROM_VARIABLES = {
    "model": "model",
    "feeds": "feeds",
    "inputs": "list(feeds.values())",
    "output_names": f"[each.name for each in {_DECLARED}]",
    "output_forms": "[(len(t.shape.dim), onnx.helper.tensor_dtype_to_np_dtype(t.elem_type).name)"
    f" for t in (each.type.tensor_type for each in {_DECLARED})]",
    "results": "outputs",
}


class ModelCall(NamedTuple):
    """What is known of a model when the source that runs it is written."""

    optimiser: str  # a value of that option
    job: Job | None = None  # set only if the model is a single case
    input_names: Sequence[str] = ()  # of a single case; each is a placeholder too, as in $x


class OnnxAdapter(Adapter):
    """Set `contract` and `imports`, and write `open` and `run_source`."""

    imports: str

    def run_source(self, call: ModelCall) -> str:
        """Return source that runs $model on $feeds and assigns the outputs to $results."""
        raise NotImplementedError

    def setup_source(self, optimiser: str) -> str:
        """Return source that loads $model, if cases with equal models may share its result."""
        return ""

    def script(self, job: Job) -> Script:
        return self.graph_script(job, onnx_.build(job))

    def graph_script(self, job: Job, graph: Graph) -> Script:
        """Return the script that runs `graph`, which was built from `job`."""
        optimiser = _optimiser(job)
        source = self.run_source(ModelCall(optimiser, job, ("x", *graph.feeds)))
        script = _case_script(self.imports, source, job, graph)
        script.setup = _case_setup(self, optimiser, script.model)
        return script

    def model_script(self, optimiser: str) -> ModelScript:
        return self._from_variables(optimiser)

    def kind(self, job: Job) -> object:
        return job.options["opset"]  # a model has only one

    def together(self, jobs: Sequence[Job], inputs: Sequence[Any]) -> dict[int, Mapping[str, Any]]:
        graphs = {at: onnx_.build(job, tag=f"_{at}") for at, job in enumerate(jobs)}
        results, _ = self.run_packed(graphs, jobs, inputs)
        return results

    def run_packed(
        self, graphs: Mapping[int, Graph], jobs: Sequence[Job], inputs: Sequence[Any]
    ) -> tuple[dict[int, Mapping[str, Any]], dict[str, Any]]:
        """Run graphs as one model. The key of each is the position of its job and its input.

        Returns each job's outputs by that position, and the variables that the source left.
        """
        feeds = {}
        for at, graph in graphs.items():
            feeds[graph.inputs[0].name] = inputs[at]
            feeds.update(graph.feeds)
        script = self._from_variables(_optimiser(jobs[0]))
        variables = execute(script, side_by_side(list(graphs.values())), feeds)
        outputs = iter(variables["outputs"])
        results: dict[int, Mapping[str, Any]] = {}
        for at in graphs:
            results[at] = {name: next(outputs) for name in jobs[at].outputs}
        return results, variables

    def _from_variables(self, optimiser: str) -> ModelScript:
        parts = (self.setup_source(optimiser), self.run_source(ModelCall(optimiser)))
        source = "\n".join(part for part in parts if part)
        return ModelScript(self.imports, Template(source).substitute(_FROM_VARIABLES))


def inference_script(job: Job, imports: str, source: str) -> Script:
    """Return the script of a job that observes a shape.

    `source` leaves in `y` the sizes that the library infers for the output of $model.
    """
    graph = onnx_.build(job)
    pads = [step for step in job.ops if step["op"] == "pad"]
    if any(step["mode"] != "constant" and 0 in step["shape"] for step in pads):
        raise Unsupported("inference gives sizes, not whether there is a cell to copy")
    return _case_script(imports, source, job, graph)


def output_forms(job: Job) -> list[tuple[int, str]]:
    """Return the rank and dtype of each output."""
    last = job.ops[-1]
    rank = len(last["out"])
    forms = [(rank, last.get("out_dtype", last["dtype"]))]
    if "indices" in job.outputs:
        forms.append((rank, "int64"))
    return forms


def _optimiser(job: Job) -> str:
    return job.options.get("optimiser", "on")


def _case_script(imports: str, source: str, job: Job, graph: Graph) -> Script:
    call = _case_call(source, tuple(graph.feeds), job.outputs, tuple(output_forms(job)))
    model = graph.model
    return Script(imports, call, {"model": model, **graph.feeds}, note=graph, model=model)


@functools.lru_cache(maxsize=1024)  # most cases differ only in the script's `args`
def _case_call(
    source: str, fed: tuple[str, ...], outputs: tuple[str, ...], forms: tuple[Any, ...]
) -> str:
    """Return `source` as a `Script.call`, a format string in which {name} is one of `args`."""
    arrays = {"x": "x"}
    for name in fed:
        arrays[name] = f"{{{name}}}"
    keywords = ", ".join(f"{name}={array}" for name, array in arrays.items())
    placeholders = {
        **arrays,
        "model": "{model}",
        "feeds": f"dict({keywords})",
        "inputs": f"[{', '.join(arrays.values())}]",
        "output_names": repr(list(outputs)),
        "output_forms": repr(list(forms)),
        "results": f"[{', '.join(outputs)}]",
    }
    escaped = source.replace("{", "{{").replace("}", "}}")
    return Template(escaped).substitute(placeholders)


@functools.lru_cache(maxsize=Adapter.kept_setups)
def _case_setup(adapter: OnnxAdapter, optimiser: str, model: bytes) -> str:
    """Return a `Script.setup`. It holds the model's bytes, since each distinct text runs once."""
    source = adapter.setup_source(optimiser)
    return Template(source).substitute(model=repr(model)) if source else ""
