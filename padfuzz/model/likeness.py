"""How alike two cases are."""

from padfuzz.model import edit, features
from padfuzz.model.case import Case

_FIELDS = ("dtype", "data", "layout", "observe")


def coarse_features(case: Case) -> set[tuple[str, object]]:
    """Its features, roughly."""
    keys = (key for key, _, _ in features.every(case.names))
    coarse = (v if isinstance(v, str) else int(v).bit_length() for v in features.measured(case))
    return set(zip(keys, coarse))


def modes(case: Case) -> list[str]:
    """Each operator's padding mode, which is empty if it has none."""
    return [op.pad_mode for op in case.chain]


def distance(case: Case, other: Case) -> tuple[bool, int]:
    """A call that pads nothing passes for a dull reason, and so does one in another mode."""
    ours, theirs = edit.numbers(case), edit.numbers(other)
    steps = sum(abs(ours[n] - theirs[n]) for n in ours) if ours.keys() == theirs.keys() else 9
    names = (*_FIELDS, "options", "value")
    steps += sum(repr(getattr(case, name)) != repr(getattr(other, name)) for name in names) * 2
    steps += 3 * sum(
        getattr(a, k) != getattr(b, k) for a, b in zip(case.chain, other.chain) for k in a.choices
    )
    return any(map(any, case.pads)) > any(map(any, other.pads)), steps
