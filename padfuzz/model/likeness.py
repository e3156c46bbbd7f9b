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


def differences(case: Case, other: Case) -> list[str]:
    """The names of the fields that differ, in two cases of one chain."""
    if len(case.shape) != len(other.shape):
        return ["rank"]
    if case.dtype != other.dtype:  # and the fill and the data with it
        return ["dtype"]
    names = ["sizes"] if case.shape != other.shape else []
    names += [name for name in _FIELDS if repr(getattr(case, name)) != repr(getattr(other, name))]
    names += sorted({f"option {name}" for name, _ in set(case.options) ^ set(other.options)})
    for prefix, ours, theirs in zip(features.prefixes(case.names), case.chain, other.chain):
        others = theirs.fields()
        changed = [name for name, v in ours.fields().items() if repr(v) != repr(others[name])]
        changed = [name for name in changed if name in ours.choices] or changed
        names += [f"{prefix}'s {name}" if len(case.chain) > 1 else name for name in changed]
    return names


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
