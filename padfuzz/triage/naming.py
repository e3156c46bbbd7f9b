"""A finding's id, and what links it to others in a group."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass

from padfuzz.model import features
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.ops.window import Window
from padfuzz.model.signature import key, symptom
from padfuzz.triage.fault import Fault


@dataclass(frozen=True)
class Namer:
    backend: str
    salt: str = ""  # keeps ids apart when two backends of a run have one name

    def name(self, trial: Trial, mistake: str, taken: Collection[str]) -> str:
        """From its key, not its exact sizes, so that it holds across seeds."""
        case = trial.case
        subject = case.mode if case.names == ("pad",) else "-".join(case.names)
        stem = re.sub(r"[^a-z0-9.]+", "-", self.backend.lower()).strip("-.")[:40]
        for more in ("", repr(case), len(taken)):
            digest = _digest(self.backend.partition("==")[0], self.salt, key(trial), mistake, more)
            name = f"{stem.replace('.py-', '-') or 'kernel'}-{subject[:44]}-{trial.kind}-{digest}"
            if name not in taken:
                break
        return name


def links(fault: Fault) -> list[str]:
    """An error's text and place, a diagnosis, or the same padding in a sibling operator."""
    found: list[tuple[object, ...]] = []
    case, seen = fault.case, symptom(fault.trial)
    if seen.kind == Kind.REFUSED or seen.place:
        found.append((seen.words, re.split(r"[/\\]", seen.place)[-1]))
    if fault.mistake:
        found.append((fault.mistake.rpartition("/")[2],))
    if seen.kind and isinstance(last := case.chain[-1], Window):
        window = [getattr(last, name) for name in (*Window.per_axis, "auto_pad")]
        found.append(
            (case.shape[2:], case.chain[:-1], window, seen.kind, fault.mistake.rpartition("/")[2])
        )
    if case.lone:  # in either direction
        found.append((case.mode, case.dtype, case.shape, list(map(sorted, case.pads)), seen.kind))
    if case.chain[1:]:  # a wrong join shows in many ways, by what the next operator makes of it
        found.append((case.names, case.mode, *(f.id for f in features.marked(case, "notable"))))
    return [_digest(*link) for link in found]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:6]
