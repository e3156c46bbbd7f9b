"""A finding's id, and what links it to others in a group."""

import hashlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from padfuzz.model import features
from padfuzz.model.case import Case
from padfuzz.model.judge import WRONG_RESULTS, Kind, Trial
from padfuzz.model.ops.malformed import Malformed
from padfuzz.model.ops.window import Window
from padfuzz.model.outcome import reason, wording
from padfuzz.model.signature import damaged_heap, key, large, symptom
from padfuzz.triage.fault import Fault

_LONGEST_STEM = 40  # characters, since an id becomes a file name
_REVEALING = {"strided", "count_include_pad"}
_OUTPUTS = (*WRONG_RESULTS, Kind.DIVERGENT)
# An error says why a call failed only if it has this many words besides the general ones.
_FEWEST_WORDS = 2
_GENERAL_WORDS = {
    *("fail", "failed", "failure", "error", "exception", "occurred", "returned", "status", "code"),
    *("internal", "unknown", "unexpected", "bad", "invalid", "argument", "arguments", "parameter"),
    *("forward", "backward", "call", "run", "running", "launch", "execute", "execution", "compute"),
    *("kernel", "op", "operator", "operation", "node", "model", "inference", "pass"),
    *("pad", "conv", "convolution", "pool", "pooling"),
    *("an", "the", "in", "to", "of", "on", "with", "while", "when", "during", "could", "not"),
}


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

    They stand for its own failure, those one step away, its diagnosis, and what it needs to fail.
    """
    alike = {_digest(*link) for link in _resemblances(fault)}
    return sorted(links_of_failure(fault.trial) | fault.links_by_step | alike)


def links_of_failure(trial: Trial) -> set[str]:
    """By which one failure is known again: its key, and the reason and place of its error."""
    if not trial.kind:
        return set()
    seen = symptom(trial)
    found = {_digest(key(trial))}
    file = re.split(r"[/\\]", seen.place)[-1]
    if seen.kind == Kind.CRASH and seen.place:
        found.add(_digest(seen.words, file))
    elif seen.kind == Kind.REFUSED and _says_why(why := reason(trial.outcome.message)):
        found.add(_digest(wording(f": {why}"), file))
    return found


def _says_why(error: str) -> bool:
    """Whether it says more than that a call has failed, as a wrapper's "forward failed" does."""
    sentence = re.sub(r"^\w*(Error|Exception): ", "", error)
    words = re.findall(r"\b[a-z]{2,}\b", sentence.lower())  # which leaves out names like my_conv2d
    return len(set(words) - _GENERAL_WORDS) >= _FEWEST_WORDS


def _resemblances(fault: Fault) -> Iterator[tuple[object, ...]]:
    """These take no runs, so they also group findings that there was no time to complete."""
    case, seen = fault.case, symptom(fault.trial)
    families = sorted({op.family for op in case.chain})
    needs = _needs(case)
    last = case.chain[-1]
    if fault.fatal and (case.after or damaged_heap(fault.trial.outcome)):
        yield "damages memory", case.names  # which call dies of that, and how, is chance
    if seen.kind == Kind.CRASH and not seen.place:  # a signal has none, so the operators stand in
        yield seen.words, families
    if mistake := fault.mistake.rpartition("/")[2]:  # on a tiny case it may fit by chance
        yield mistake, families
        yield mistake, sorted(_notable(case))
    if isinstance(last, Malformed):  # one check is missing, whatever comes of that
        yield last.wrong, case.options
    if case.is_single_pad:  # in either direction
        yield case.mode, case.dtype, case.shape, list(map(sorted, case.pads)), fault.kind
    if len(case.chain) > 1:
        # How a wrong join shows depends on what the next operator makes of it.
        yield families, case.mode, needs, case.dtype
    # Whether a wrong pad shows in the shape or in the values depends on the sizes.
    shown = "output" if fault.kind in _OUTPUTS else (seen.kind, seen.words)
    shows = shown, case.observe, families
    if case.is_single_pad:
        if case.layout != "contiguous":  # it is read wrongly before any mode comes into it
            yield *shows, case.layout
    elif len(needs) > 1:  # a refusal is then likely to be of a size that the same slip gave
        yield (*shows, needs) if fault.fatal else (*shows[1:], needs)
    elif needs and 0 in case.shape:  # one early exit for an empty batch serves every rank
        yield *shows, needs
    elif needs:  # many faults need the same one attribute, so they must be alike in more
        yield *shows, needs, case.names, len(case.shape)
    if seen.kind and isinstance(last, Window):
        yield *shows, needs, case.shape[2:], [getattr(last, name) for name in Window.per_axis]
    if "no_window" in (opens := features.openings(case)) or (opens and case.observe == "shape"):
        yield *shows, sorted(opens)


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
