"""What every kind of model file tells the rest of padfuzz."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from padfuzz.model.case import Case
from padfuzz.model.ops.base import Shape
from padfuzz.sites.probe import Probe

Shapes = tuple[tuple[str, Shape], ...]  # of a model's inputs, by name
Declared = Mapping[str, tuple[int | str, ...] | None]  # an open size is its name


class Spot(NamedTuple):
    """A site, when the model's inputs have certain sizes."""

    node: str
    op: str
    shape: Shape = ()  # of its input; empty if it cannot be tested
    strides: Shape = ()  # for each axis of `shape`
    pads: object = None
    sized_by_data: bool = False


class Layout(NamedTuple):
    spots: list[Spot]
    # What is wrong at these sizes, by place, such as a reflection that is longer than its axis.
    troubles: Mapping[object, object]
    strided: Sequence[Spot] = ()  # each node that has strides, whether or not it pads


@dataclass
class SiteTest:
    """One site at one size. A backend that takes models runs the probes, any other the cases."""

    __test__ = False  # for pytest

    probes: Sequence[Probe]
    cases: Callable[[], Sequence[Case]]  # the site alone comes first; raises BadInput
    notes: list[str] = field(default_factory=list)  # how it differs from the model's own
    # For each probe, the name of each copied node's first output, by the node's `Visit.at`.
    copies: Mapping[Probe, Mapping[int, str]] = field(default_factory=dict)


class ModelSource(Protocol):
    @property
    def path(self) -> Path: ...

    @property
    def inputs(self) -> Declared: ...

    @property
    def examples(self) -> Mapping[str, int]:
        """The stand-ins for those open axes that have their own, by name."""

    @property
    def costly(self) -> bool:
        """Whether each further size takes seconds."""

    def layout(self, shapes: Shapes) -> Layout:
        """The sites are the same, and in the same order, at every size."""

    def text(self, site: int, shapes: Shapes) -> str:
        """A site that can be tested as one line, with its own input and attributes."""

    def test(self, site: int, shapes: Shapes, others: Sequence[Shapes], grown: Shape) -> SiteTest:
        """Return a site's test. Raises BadInput.

        Axes whose sizes differ at `others` are left open. `grown` is added to the site's input.
        """
