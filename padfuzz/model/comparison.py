"""The one answer to "is this the same result of this case?".

An `Observation` is what a backend did with a case, reduced to what another process on another
machine would do too. `observe` makes one of a trial, and `repeatable` keeps what several runs of
a case agree on. It is stored as one line of text:

    wrong-values wrong=4 dtype=float32 shape=[2,4] digest=5f0c1a9e
    refused: ValueError pads must not be negative

`compare` says how a result differs from an earlier one. Replay, conformance, baselines, bisect,
merge and the check of a repro all go by it. Whether two *different* cases fail for one reason is
another question, which `signature` answers.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

from padfuzz.model.judge import Kind, Trial, mismatch, slack
from padfuzz.model.ops.base import Class
from padfuzz.model.outcome import Ending
from padfuzz.model.outputs import Output, absurd, digest, stray
from padfuzz.model.signature import CELLS, SEGFAULT, damaged_heap, symptom

PASSED = "passed"
UNSUPPORTED = "unsupported"  # outside the contract, or refused where the contract allows that
ERROR = "error"  # in padfuzz or an adapter
FAILED = "failed"  # in a way that varies from run to run
_KINDS = {PASSED, UNSUPPORTED, ERROR, FAILED, *Kind}
# Stray memory is right in some elements by chance, so their number is not the same on each run.
_CHANCE = 2
FEWEST_FAILURES = 3  # of a flaky case that must agree, before its output counts as fixed
# What another process may make of a size that is stray memory.
_OF_AN_ABSURD_SIZE = (FAILED, Kind.WRONG_SHAPE, Kind.REFUSED, Kind.CRASH, Kind.HANG)
_EXTRA = "second."  # how a stored line marks the fields of `Observation.extra`


class Difference(IntEnum):
    """The larger, the more two results differ."""

    SAME = 0
    OUTPUT = 1  # the same symptom, with another output
    WORDS = 2  # the same kind, with another error, signal or reading
    KIND = 3


@dataclass(frozen=True)
class Observation:
    """A field that is empty is not known, or varies from run to run."""

    kind: str
    words: str = ""  # of an error, a signal or a reading
    output: Output = field(default_factory=Output)
    # Where `y` is right, the extra output that is wrong. A stored line does not keep its name.
    extra: Output = field(default_factory=Output)
    wrong: int | None = None  # elements; the most that were seen
    places: str = ""  # a digest of which elements are wrong
    stray: bool = False  # its values, or how it died, are up to what memory held
    flaky: bool = False  # it passes on some runs

    @property
    def failed(self) -> bool:
        return self.kind not in (PASSED, UNSUPPORTED, ERROR)

    @property
    def varies(self) -> bool:
        """Of what `repeatable` has kept: whether chance or stray memory has a part in it."""
        values_vary = self.wrong is not None and not self.output.digest
        death_varies = self.kind == Kind.CRASH and not self.words
        return self.flaky or self.kind == FAILED or values_vary or death_varies

    def __str__(self) -> str:
        parts = [self.kind]
        if self.flaky:
            parts.append("flaky=yes")
        if self.wrong is not None:
            parts.append(f"wrong={self.wrong}")
        if self.places:
            parts.append(f"places={self.places}")
        if output := str(self.output):
            parts.append(output)
        parts += [_EXTRA + pair for pair in str(self.extra).split()]
        return " ".join(parts) + (f": {self.words}" if self.words else "")

    @classmethod
    def parse(cls, text: str) -> "Observation":
        """The reverse of `str`. Raises ValueError."""
        head, _, words = text.partition(":")
        kind, *pairs = head.split() or [""]
        if kind not in _KINDS or not all("=" in pair for pair in pairs):
            raise ValueError(f"{text!r:.60} is not a result")
        fields = dict(pair.split("=", 1) for pair in pairs)
        wrong = int(fields.pop("wrong")) if "wrong" in fields else None
        places = fields.pop("places", "")
        flaky = fields.pop("flaky", "") == "yes"
        names = [name for name in fields if name.startswith(_EXTRA)]
        extra = Output.from_fields({n.removeprefix(_EXTRA): fields.pop(n) for n in names})
        output = Output.from_fields(fields)
        return cls(kind, words.strip(), output, extra, wrong, places, flaky=flaky)


def stored(text: str) -> Observation:
    """A record's result. Earlier releases kept one part of a wrong output, or nothing."""
    if re.fullmatch(r"[0-9a-f]{8}", text):
        return Observation(FAILED, output=Output(digest=text))
    if re.fullmatch(r"at [0-9a-f]{8}", text):
        return Observation(FAILED, places=text.removeprefix("at "))
    if text.startswith("["):
        return Observation(FAILED, output=Output.parse(f"shape={text.replace(' ', '')}"))
    if not is_whole(text):
        return Observation(FAILED, output=Output(dtype=text))
    return Observation.parse(text)


def is_whole(text: str) -> bool:
    """Whether a record's result is a whole observation."""
    return re.split("[ :]", text)[0] in _KINDS


_PLAIN = {kind: Observation(kind) for kind in (PASSED, UNSUPPORTED, ERROR)}


def observe(trial: Trial) -> Observation:
    """All that one run showed. Pass it through `repeatable` before it is stored."""
    if trial.kind is None or trial.kind is Kind.UNREADABLE:
        return _PLAIN[_without_failure(trial)]
    if absurd(trial):
        return Observation(FAILED, stray=True)
    kind, words, _ = symptom(trial)
    if kind == SEGFAULT:
        kind = Kind.CRASH
        words = SEGFAULT
    if kind == Kind.CRASH and (trial.case.after or damaged_heap(trial.outcome)):
        return Observation(Kind.CRASH.value, stray=True)  # how a damaged worker dies is chance
    seen = Observation(str(kind), _one_line(words))
    y = trial.outcome.y
    if y is None:
        return seen
    found = mismatch(trial)
    if found is None or found.actual is None:  # there are no right values to go by
        return replace(seen, output=Output(_one_line(y.dtype).replace(" ", "-"), y.shape))
    expected = found.expected[0]
    failing = Output.of(found.actual, expected.slack)
    seen = replace(seen, output=failing, stray=stray(trial, found))
    if expected.name != "y" and (right := y.array()) is not None:
        seen = replace(seen, output=Output.of(right, slack(trial.case, trial.rules)), extra=failing)
    if (wrong := found.wrong) is None:
        return seen
    return replace(seen, wrong=int(wrong.sum()), places=digest(wrong))


def repeatable(runs: Sequence[Observation]) -> Observation:
    """What these runs of one case have in common, and so what a later run is held to."""
    failures = [one for one in runs if one.failed]
    if not failures:
        return runs[0]
    flaky = any(one.kind == PASSED or one.flaky for one in runs)
    first = failures[0]
    furthest = max(_difference(first, other) for other in failures)
    if furthest is Difference.KIND:
        return Observation(FAILED, flaky=flaky)
    if furthest is Difference.WORDS or not all(one.words == first.words for one in failures):
        return Observation(first.kind, flaky=flaky)
    output = first.output
    extra = first.extra
    too_few = flaky and len(failures) < FEWEST_FAILURES
    if furthest is Difference.OUTPUT or too_few or any(one.stray for one in failures):
        output = Output(output.dtype, output.shape)
        extra = Output()
    if not all(output.same_as(other.output) for other in failures):
        output = Output()
    wrong = max((one.wrong for one in failures if one.wrong is not None), default=None)
    return Observation(first.kind, first.words, output, extra, wrong, flaky=flaky)


def compare(before: Observation, now: Observation) -> Difference:
    """How `now` differs from what is known of `before`."""
    if before.flaky and now.kind == PASSED:
        return Difference.SAME
    if before.kind == FAILED and not now.failed:
        return Difference.KIND
    if now.kind == FAILED and now.stray and before.kind in _OF_AN_ABSURD_SIZE:
        return Difference.SAME
    if before.kind == FAILED:
        now = replace(now, kind=FAILED)
    return _difference(before, now)


def shows_as(trial: Trial, kind: Kind) -> bool:
    """Whether a failure of which only the `kind` was stored could be this one."""
    if not trial.kind or trial.kind is kind or absurd(trial):
        return bool(trial.kind)
    if trial.kind is Kind.UNINITIALISED and kind is Kind.OUT_OF_BOUNDS:
        return True
    alike = {
        Kind.WRONG_VALUES: CELLS,
        SEGFAULT: (Kind.CRASH, Kind.OUT_OF_BOUNDS),
        Kind.HANG: (Kind.HANG,),
    }
    return kind in alike.get(symptom(trial).kind, ())


def _difference(before: Observation, now: Observation) -> Difference:
    if before.kind != now.kind:
        return Difference.KIND
    by_chance = now.kind == Kind.CRASH and now.stray
    if before.words and before.words != now.words and not by_chance:
        return Difference.WORDS
    if not (before.output.same_as(now.output) and before.extra.same_as(now.extra)):
        return Difference.OUTPUT
    if before.output.digest:
        return Difference.SAME
    if before.places and before.places != now.places:
        return Difference.OUTPUT
    if before.wrong is not None and (now.wrong or 0) > _CHANCE * before.wrong:
        return Difference.OUTPUT
    return Difference.SAME


def _without_failure(trial: Trial) -> str:
    ending = trial.outcome.ending
    if ending is Ending.ERROR:
        return ERROR
    if ending is Ending.OK or (ending is Ending.REFUSED and trial.case.category is Class.INVALID):
        return PASSED
    return UNSUPPORTED


def _one_line(words: str) -> str:
    """An error's words are outside text, and are stored and printed."""
    return re.sub(r"[^\w.,()=+-]+", " ", words, flags=re.ASCII)[:200].strip()
