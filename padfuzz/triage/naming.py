"""A finding's id, and what links it to others in a group."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass

from padfuzz.model import features
from padfuzz.model.case import Case
from padfuzz.model.judge import WRONG_RESULTS, Kind, Trial
from padfuzz.model.ops.window import Window
from padfuzz.model.outcome import reason, wording
from padfuzz.model.signature import key, large, symptom
from padfuzz.triage.fault import Fault

_LONGEST_STEM = 40  # characters, since an id becomes a file name
_REVEALING = {"strided", "count_include_pad"}
_OUTPUTS = (*WRONG_RESULTS, Kind.DIVERGENT)


@dataclass(frozen=True)
class Namer:
    backend: str
    salt: str = ""  # keeps ids apart when two backends of a run have one name

    def name(self, trial: Trial, mistake: str, taken: Collection[str]) -> str:
        """An id from the failure's key and not its exact sizes, so that it holds across seeds."""
        case = trial.case
        subject = case.mode if case.names == ("pad",) else "-".join(case.names)
        for more in ("", repr(case), len(taken)):
            digest = _digest(self.backend.partition("==")[0], self.salt, key(trial), mistake, more)
            name = f"{self._stem}-{subject[:44]}-{trial.kind}-{digest}"
            if name not in taken:
                break
        return name

    def of_loss(self, reason: str) -> str:
        """For the cases that a backend no longer supports, for one reason."""
        return f"{self._stem}-unsupported-{_digest(self.backend, self.salt, reason)}"

    def of_nodes(self, op: str, kind: Kind, *particulars: object) -> str:
        """For a failure that only a model's own nodes show. `.site` records keep these ids."""
        digest = _digest(self.backend, self.salt, op, *particulars)
        return f"{_slug(self.backend) or 'kernel'}-{_slug(op)}-{kind}-{digest}"

    @property
    def _stem(self) -> str:
        stem = re.sub(r"[^a-z0-9.]+", "-", self.backend.lower()).strip("-.")[:_LONGEST_STEM]
        return stem.replace(".py-", "-") or "kernel"


def links(fault: Fault) -> list[str]:
    """Digests of what a fault may share with others of one cause. Any shared one makes a group.

    They stand for an error's text and place, a diagnosis, or what sibling operators need to fail.
    """
    case, seen = fault.case, symptom(fault.trial)
    families = sorted({op.family for op in case.chain})
    # Whether a wrong pad shows in the shape or in the values depends on the sizes.
    shows = (
        "output" if fault.kind in _OUTPUTS else (seen.kind, seen.words),
        case.observe,
        families,
    )
    needs = _needs(case)
    found: list[tuple[object, ...]] = []
    if seen.kind == Kind.REFUSED or (seen.kind == Kind.CRASH and seen.place):
        why = wording(": " + reason(fault.trial.outcome.message)) if not fault.fatal else ""
        found.append((why or seen.words, re.split(r"[/\\]", seen.place)[-1]))
    elif seen.kind == Kind.CRASH:  # a signal names no place, so the operators stand in
        found.append((seen.words, families))
    if mistake := fault.mistake.rpartition("/")[2]:  # on a tiny case it may fit by chance
        found += [(mistake, families), (mistake, sorted(_notable(case)))]
    if case.is_single_pad:  # in either direction
        found.append((case.mode, case.dtype, case.shape, list(map(sorted, case.pads)), fault.kind))
        if case.layout != "contiguous":  # it is read wrongly before any mode comes into it
            found.append((*shows, case.layout))
    elif needs:  # with two of them, a refusal is likely to be of a size that the same slip gave
        found.append((*shows, needs) if fault.fatal or len(needs) == 1 else (*shows[1:], needs))
    elif seen.kind and isinstance(last := case.chain[-1], Window):
        found.append((*shows, case.shape[2:], [getattr(last, name) for name in Window.per_axis]))
    if "no_window" in (opens := features.openings(case)) or (opens and case.observe == "shape"):
        found.append((*shows, sorted(opens)))
    if len(case.chain) > 1:
        # How a wrong join shows depends on what the next operator makes of it.
        found.append((families, case.mode, needs, case.dtype))
    return sorted(_digest(*link) for link in found)


def _notable(case: Case) -> set[str]:
    return set(features.notable(case)) - _REVEALING


def _needs(case: Case) -> list[str]:
    """What shrinking could not take away, without the features that only make a fault visible."""
    windows = [op for op in case.chain if isinstance(op, Window)]
    automatic = {"auto_pad" for op in windows if op.auto_pad != "NOTSET"}
    modes = {case.mode} - {"constant"}
    return sorted(
        _notable(case) | automatic | modes | dict(case.options).keys() | large(case).keys()
    )


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:_LONGEST_STEM]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:6]
