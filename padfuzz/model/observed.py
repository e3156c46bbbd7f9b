"""What can be observed of a call, and what follows from each choice.

`Case.observe` names a row of `OBSERVED`, and `Case.observed` is that row. A huge case is one that
observes a sample. Other code asks the row for the property that it depends on, and the code that
only huge cases need is in `model/sample.py`, `execute/demands.py`, `generate/huge.py`,
`triage/huge.py` and `report/repro_input.py`.
"""

from dataclasses import dataclass
from typing import NamedTuple


class Gradient(NamedTuple):
    """How reports speak of one output of a backward pass."""

    noun: str
    definition: str


# By the name of the script's variable.
GRADIENTS = {
    "grad": Gradient(
        "gradient",
        "The gradient of an input element is the sum of the upstream gradient over the output "
        "elements that it reaches, each times its weight there.",
    ),
    "grad_w": Gradient(
        "weight gradient",
        "The gradient of a weight is the sum of the upstream gradient over the output elements "
        "that use it, each times the element of the padded input that it multiplies there.",
    ),
    "grad_b": Gradient(
        "bias gradient",
        "The gradient of a filter's bias is the sum of the upstream gradient over its output.",
    ),
}


@dataclass(frozen=True)
class Wording:
    """How reports speak of it. A phrase that is empty is left out."""

    label: str = ""  # in a case's one-line description
    title: str = "{}"  # around the operators in a finding's title
    summary: str = "{}"  # likewise in its summary
    title_size: str = ""
    cell: str = "element"  # what is compared
    why_invalid: str = ""  # in place of the operator's own reason


@dataclass(frozen=True)
class Observed:
    asks_for: str  # the observation that a backend runs, and that its contract must list
    extra_outputs: tuple[str, ...] = ()
    backward: bool = False  # it runs a backward pass after the forward one
    # That pass is for the weights and bias of the chain's convolution, and not for the input.
    of_weights: bool = False
    # The other code of a library that it runs. Failures there are kept apart from everyday ones.
    code_path: str = ""
    # Only some cells of the output are worked out and compared. That is too little for a
    # diagnosis, a grid or a formula.
    sampled: bool = False
    # A run takes seconds, so none is made that can be spared. Such a case is shrunk only in size.
    # It is not mutated, mapped, repeated or asked of other backends.
    expensive: bool = False
    # It is held to the machine's free memory, and not to a limit on its cells. So "unsupported"
    # says nothing about the backend.
    needs_memory: bool = False
    wording: Wording = Wording()


OBSERVED = {
    "values": Observed("values"),
    "shape": Observed(
        "shape",
        code_path="inferred",
        wording=Wording(
            label="shape inference",
            title="Shape inference of {}",
            summary="shape inference for {}",
        ),
    ),
    "gradient": Observed(
        "gradient",
        extra_outputs=("grad",),
        backward=True,
        wording=Wording(
            label="gradient",
            title="The backward pass of {}",
            summary="the gradient of {}",
        ),
    ),
    "weight-gradient": Observed(
        "weight-gradient",
        extra_outputs=("grad_w", "grad_b"),  # a convolution without a bias leaves out the last
        backward=True,
        of_weights=True,
        wording=Wording(
            label="weight gradient",
            title="The backward pass of {}",
            summary="the parameters' gradients of {}",
        ),
    ),
    "sample": Observed(
        "values",
        code_path="huge",
        sampled=True,
        expensive=True,
        needs_memory=True,
        wording=Wording(
            label="sample",
            title_size="a huge size",
            cell="sampled element",
            why_invalid="The output's size does not fit in 64 bits",
        ),
    ),
}
