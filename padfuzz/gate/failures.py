"""A failure of a site or of a whole model, and the digests by which a `.site` record knows it.

Stored records hold these digests, so what goes into them must not change.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from padfuzz.gate.comparing import WholeResult
from padfuzz.gate.judging import Judgement, cause
from padfuzz.gate.results import Fingerprint
from padfuzz.gate.site_runner import Subject
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput
from padfuzz.model.judge import Kind
from padfuzz.model.ops.base import Shape
from padfuzz.model.outcome import wording
from padfuzz.model.result import Site
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.probe import Probe
from padfuzz.sites.source import Shapes
from padfuzz.sites.survey import Sized

_DIGITS = 10  # of a digest


class SiteFailure(NamedTuple):
    position: int  # of the site in its model
    site: Site
    sized: Sized
    subject: Subject
    judgement: Judgement

    @property
    def kind(self) -> Kind:
        assert self.judgement.kind is not None
        return self.judgement.kind

    @property
    def words(self) -> str:
        """The wording of a refusal, or ""."""
        return _wording(self.judgement.message) if self.kind is Kind.REFUSED else ""

    @property
    def ops(self) -> tuple[str, ...]:
        """The operators that ran: the site, and any neighbours."""
        subject = self.subject
        return subject.ops if isinstance(subject, Probe) else subject.names

    @property
    def shape(self) -> Shape:
        """The shape of the input."""
        subject = self.subject
        return subject.inputs[0].data.shape if isinstance(subject, Probe) else subject.shape

    @property
    def cases(self) -> Sequence[Case]:
        """The site as ordinary cases. Empty if no case can hold it."""
        try:
            return self.sized.test.cases()
        except BadInput:
            return ()

    @property
    def nodes_digest(self) -> str:
        """A digest of what failed and how, which is the same at every size."""
        subject = self.subject
        what = subject.digest if isinstance(subject, Probe) else (subject.ops, subject.dtype)
        return digest(what, self.kind, self.words)

    @property
    def fingerprint(self) -> Fingerprint:
        subject = self.subject
        if isinstance(subject, Probe):
            exact = digest((subject.constants, subject.inputs))
        else:
            exact = digest(subject.identity)
        return Fingerprint(self.nodes_digest, exact, self.judgement.results)


class WholeFailure(NamedTuple):
    source: OnnxSource
    shapes: Shapes
    whole: WholeResult

    @property
    def words(self) -> str:
        return _wording(self.whole.message)

    @property
    def operators(self) -> list[str]:
        return sorted({str(node.op_type) for node in self.source.model.proto.graph.node})

    @property
    def fingerprint(self) -> Fingerprint:
        """It leaves out the model's file name and metadata, so that those may change."""
        model = self.source.model.proto
        content = hashlib.sha256()
        for part in (model.graph, *model.functions):
            content.update(part.SerializeToString(deterministic=True))
        nodes = digest(self.words, self.operators)
        exact = digest(content.hexdigest(), self.shapes)
        return Fingerprint(nodes, exact, self.whole.results, whole=True)


def _wording(message: str) -> str:
    return wording(f":{cause(message)}")  # the colon says that no exception's name comes first


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:_DIGITS]
