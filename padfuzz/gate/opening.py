"""Open the models that a check is given, and plan their tests."""

from collections.abc import Sequence
from pathlib import Path

from padfuzz.execute.reference import ReferenceRuntime
from padfuzz.model.errors import BadInput, naming
from padfuzz.model.result import Problem, Run
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.sizes import Given
from padfuzz.sites.source import ModelSource
from padfuzz.sites.survey import SitePlan
from padfuzz.sites.torch_program import ExportedProgram
from padfuzz.store.casefile import KINDS

SUFFIXES = (".onnx", ".pt2")
NO_SITE = "it has no Pad node, and no convolution, pool or other node that pads"


def is_model(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def surveys(
    paths: Sequence[Path], given: Given, reference: ReferenceRuntime, max_cells: int, run: Run
) -> list[SitePlan]:
    """Plan each model's tests.

    A bad model is a problem of the run, and the others are still checked. An ONNX model with no
    site is still run whole, and any other is only noted. Raises BadInput if no model is left.
    """
    sources: list[ModelSource] = []
    errors: dict[Path, BadInput] = {}
    run.models = list(map(str, dict.fromkeys(paths)))
    for path in dict.fromkeys(paths):
        try:
            sources.append(_source(path, reference, max_cells))
        except BadInput as error:
            errors[path] = error
    names = list(dict.fromkeys(name for source in sources for name in source.inputs))
    if not errors and (unknown := next((name for name in given if name not in names), None)):
        raise BadInput(f"--input: there is no input {unknown!r}, only {', '.join(names)}")
    found = []
    without_sites = []
    for source in sources:
        try:
            with naming(source.path):
                survey = SitePlan(source, given)
                if survey.planned:
                    found.append(_testable(survey))
                elif isinstance(source, OnnxSource):  # circular padding is exported as slices
                    found.append(survey)
                else:
                    without_sites.append(f"{source.path}: {NO_SITE}")
        except BadInput as error:
            errors[source.path] = error
    if not found:
        raise BadInput("; ".join([*map(str, errors.values()), *without_sites]))
    run.notes += [f"{why}, so it was not checked." for why in without_sites]
    run.problems += [Problem(BadInput.status, str(why), str(path)) for path, why in errors.items()]
    for survey in found:
        if any(axis.bounds is None for axis in survey.sizes.axes):
            run.notes.append(
                f"{survey.source.path} leaves sizes open, so {survey.sizes.flags(survey.base)} "
                "stands in, with other sizes near it. Give your own, or ranges such as 64..160."
            )
    return found


def _source(path: Path, reference: ReferenceRuntime, max_cells: int) -> ModelSource:
    if not is_model(path):
        raise BadInput(f"{path}: {KINDS}")
    if path.suffix.lower() == ".onnx":
        return OnnxSource(path, reference, max_cells)
    return ExportedProgram(path, max_cells)


def _testable(survey: SitePlan) -> SitePlan:
    """Returns the survey, or raises BadInput if none of its sites can be tested."""
    if not any(one.tests for one in survey.planned):
        first, *rest = (one.site for one in survey.planned)
        others = f" (and {len(rest)} more sites)" if rest else ""
        raise BadInput(f"{first.node}{others}: {first.why}")
    return survey
