"""Sort the failures of different cases by their symptoms, and name a shrunk one by its key."""

import re
from typing import NamedTuple

from padfuzz.model import edit, features
from padfuzz.model.case import Case
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.outcome import Ending, Outcome, wording

SEGFAULT = "segfault"
CELLS = (Kind.WRONG_VALUES, Kind.UNINITIALISED)
_SMALL = 6  # sizes and pads up to this are alike in a key
# What glibc's allocator prints before it aborts.
_HEAP = re.compile(r"^((malloc|free|realloc|munmap_chunk)\w*\(\):|double free|corrupted )", re.M)


class Symptom(NamedTuple):
    kind: str
    words: str = ""  # without what changes from case to case
    place: str = ""  # where the backend gave up; it moves from one build to the next


class Signature(NamedTuple):
    ops: tuple[str, ...]
    mode: str
    observe: str
    symptom: Symptom
    openings: frozenset[str]

    def __str__(self) -> str:
        """The same on any machine."""
        parts = ["+".join(self.ops), self.mode, self.observe, *self.symptom[:2]]
        return " ".join(filter(None, [*parts, *sorted(self.openings)]))


Key = tuple[object, ...]


def signature(trial: Trial) -> Signature:
    case = trial.case
    return Signature(case.names, case.mode, case.observe, symptom(trial), features.openings(case))


def symptom(trial: Trial) -> Symptom:
    """The symptom of a kind. Kinds that differ only by chance share one."""
    outcome = trial.outcome
    kind = trial.kind
    if kind is None:
        return Symptom("")
    if kind is Kind.REFUSED:
        return Symptom(kind, wording(outcome.message), outcome.site)
    if kind is Kind.DIVERGENT:
        unusual = " ".join(
            interpretation.words
            for interpretation in trial.interpretations
            if interpretation.unusual
        )
        return Symptom(kind, unusual, trial.case.observed.code_path)
    if trial.rules.control:
        return Symptom(kind, f"unlike itself {trial.rules.control}")
    if outcome.stray and outcome.stray.access == "write":
        return Symptom(kind, " ".join(outcome.stray))
    if trial.fatal:
        return death(outcome)
    # Whether stray memory holds the poison is up to the machine.
    kind = Kind.WRONG_VALUES if kind in (Kind.UNINITIALISED, Kind.OUT_OF_BOUNDS) else kind
    return Symptom(kind, trial.case.observed.code_path)


def death(outcome: Outcome) -> Symptom:
    """How a worker or a repro died."""
    if outcome.runaway or outcome.ending == "hang":
        return Symptom(Kind.HANG)  # which limit a runaway loop meets first is chance
    how = outcome.message.partition("\n")[0]
    if how.startswith(("killed by SIGSEGV", "killed by SIGBUS", "exited with status 0xc0000005")):
        return Symptom(SEGFAULT)  # on the guard page or off it
    # A plain crash names only the Python line that called into the library, as any would.
    panic = re.search(r"panicked at (.*)", outcome.message)
    return Symptom(Kind.CRASH, how, panic[1] if panic else "")


def damaged_heap(outcome: Outcome) -> bool:
    return outcome.ending is Ending.CRASH and bool(_HEAP.search(outcome.message))


def overwrote_memory(outcome: Outcome) -> bool:
    """Whether a guard around a buffer, or the allocator, has caught a write out of bounds."""
    return damaged_heap(outcome) or bool(outcome.stray and outcome.stray.access == "write")


def key(trial: Trial) -> Key:
    """A shrunk failure's key: its signature, and all that shrinking could not take away."""
    case = trial.case
    # Which sizes do damage that is noticed, and which later call dies of it, is chance.
    if (case.after and trial.fatal) or damaged_heap(trial.outcome):
        return Kind.CRASH.value, *sorted({_outline(one) for one in case.after or [case]})
    if case.observed.expensive:  # it is shrunk only in size and in its spellings
        return str(signature(trial)), *case.options
    return str(signature(trial)), bool(case.after), *_traits(case)


def unrepeated(kind: Kind, case: Case) -> Key:
    """The key of a failure that does not come again. Any call may be the victim of a crash."""
    return ("once", kind.value) if kind is Kind.CRASH else ("once", kind.value, _outline(case))


def _outline(case: Case) -> str:
    return " ".join([*case.names, case.mode, *sorted(features.openings(case))])


def needs_no_more(case: Case, than: Case) -> bool:
    """Whether all that sets a case apart from the plainest is so in the other too."""
    sizes = large(than)
    return (
        set(features.notable(case)) <= set(features.notable(than))
        and all(size <= sizes.get(name, 0) for name, size in large(case).items())
        and len(case.shape) <= len(than.shape)
        and case.dtype in (than.dtype, edit.plainest_dtype(case))
        and case.layout in (than.layout, "contiguous")
        and dict(case.options).keys() <= dict(than.options).keys()
    )


def sides(case: Case) -> set[tuple[int, bool]]:
    """Which sides are padded, and which cropped."""
    return {(side, pad > 0) for pair in case.pads for side, pad in enumerate(pair) if pad}


def large(case: Case) -> dict[str, int]:
    """The fields that hold a large number, each with 1, and with 1 more at 32, 128 and so on.

    8 and 16 are alike, since a fault that needs a full vector shrinks to either, by the CPU.
    """
    found: dict[str, int] = {}
    for (_, (name, axis, _)), number in edit.numbers(case).items():
        if abs(number) > _SMALL:
            leading = name == "size" and case.computes and axis + len(case.shape) < 2
            name = ("batch", "channels")[axis + len(case.shape)] if leading else name
            found[name] = max(found.get(name, 1), (number.bit_length() - 2) // 2)
    return found


def _traits(case: Case) -> Key:
    return (
        *features.notable(case),
        *(getattr(op, name) for op in case.chain for name in op.choices),
        case.dtype,
        case.layout,
        case.options,
        len(case.shape),
        isinstance(case.data, str),
        *sorted(sides(case) if case.is_single_pad else ()),
        *sorted(large(case).items()),
    )
