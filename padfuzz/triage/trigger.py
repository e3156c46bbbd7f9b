"""What must hold for a fault to show, measured from cases that fail and cases that pass."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from padfuzz.model.case import Case
from padfuzz.model.edit import axes_of
from padfuzz.triage.conditions import FACETS, FLAGS, RANK_CAP, SIZES


@dataclass(frozen=True)
class Trigger:
    """A conjunction. A facet that is absent may take any value."""

    facets: dict[str, frozenset[str]]
    flags: tuple[str, ...]
    sizes: dict[str, int]
    options: frozenset[tuple[str, str]]

    @classmethod
    def of(cls, case: Case) -> "Trigger":
        """Everything that is true of one case."""
        axes = axes_of(case)
        return cls(
            {name: frozenset([read(case)]) for name, (_, read) in FACETS.items()},
            tuple(text for text, test in FLAGS.items() if test(axes)),
            {text: measure(axes) for text, measure in SIZES.items()},
            frozenset(case.options),
        )

    def holds(self, case: Case) -> bool:
        for name, allowed in self.facets.items():
            # Every other route contains a plain pad, and so inherits its faults.
            if FACETS[name][1](case) not in allowed and not (name == "route" and "pad" in allowed):
                return False
        axes = axes_of(case)
        return (
            all(FLAGS[text](axes) for text in self.flags)
            and all(SIZES[text](axes) >= least for text, least in self.sizes.items())
            and self.options.issubset(case.options)
        )

    def widened(self, case: Case) -> "Trigger":
        """The least that must be given up for `case` to be inside too."""
        axes = axes_of(case)
        return Trigger(
            {name: allowed | {FACETS[name][1](case)} for name, allowed in self.facets.items()},
            tuple(text for text in self.flags if FLAGS[text](axes)),
            {text: min(least, SIZES[text](axes)) for text, least in self.sizes.items()},
            self.options.intersection(case.options),
        )

    def without_rank_cap(self, rank: int) -> "Trigger":
        """If a higher rank fails too, the cap only marks where the probing stopped."""
        sizes = {t: least for t, least in self.sizes.items() if t != RANK_CAP or -least == rank}
        return replace(self, sizes=sizes)

    def evidenced(self, passing: Sequence[Case]) -> "Trigger":
        """Only the few conditions that it takes to rule the passing cases out."""
        parts = self._parts()
        always = {"mode", "route"}
        if any(case.dtype not in self.facets["dtype"] for case in passing):
            always.add("dtype")
        kept = [part for part in parts if always & part.facets.keys()]
        left = [case for case in passing if all(part.holds(case) for part in kept)]
        while left:
            best = max(parts, key=_excluded_from(left))
            still = [case for case in left if best.holds(case)]
            if len(still) == len(left):
                break  # the vocabulary has no words for the rest
            kept.append(best)
            left = still
        return Trigger(
            {name: allowed for part in kept for name, allowed in part.facets.items()},
            tuple(text for part in kept for text in part.flags),
            {text: least for part in kept for text, least in part.sizes.items()},
            frozenset(option for part in kept for option in part.options),
        )

    def text(self, modes: Sequence[str], dtypes: Sequence[str]) -> str:
        """`modes` and `dtypes` are all that the backend has."""
        words = []
        for name, (wording, _) in FACETS.items():
            everything = {"mode": modes, "dtype": dtypes}.get(name)
            allowed = self.facets.get(name)
            if everything and (allowed is None or allowed >= set(everything)) and everything[1:]:
                words.append(f"any {name}")
            elif allowed and everything and 0 < len(set(everything) - allowed) < len(allowed) / 2:
                words.append(
                    f"any {name} but {', '.join(v for v in everything if v not in allowed)}"
                )
            elif allowed and not (name == "route" and "pad" in allowed):
                words.append(wording.format(_either(sorted(allowed))))
        words += [f"{name} {value}" for name, value in sorted(self.options)]
        words += [
            *self.flags,
            *(text.format(abs(least)) for text, least in sorted(self.sizes.items())),
        ]
        exact = r"rank (\d+) or \w+; rank \1 or \w+|rank (0) or less"
        return re.sub(exact, r"rank \1\2", "; ".join(words).replace(" 1 cells", " 1 cell"))

    def _parts(self) -> list["Trigger"]:
        none: frozenset[tuple[str, str]] = frozenset()
        return [
            *(Trigger({name: allowed}, (), {}, none) for name, allowed in self.facets.items()),
            *(Trigger({}, (), {}, frozenset([option])) for option in sorted(self.options)),
            *(Trigger({}, (text,), {}, none) for text in self.flags),
            *(Trigger({}, (), {text: least}, none) for text, least in self.sizes.items()),
        ]


def _excluded_from(cases: Sequence[Case]) -> Callable[[Trigger], float]:
    def worth(part: Trigger) -> float:
        # A small total is a side effect of some plainer condition.
        vague = any(
            least == 1 or ("cells" in text and least < 16) for text, least in part.sizes.items()
        )
        return sum(not part.holds(case) for case in cases) * (0.01 if vague else 1)

    return worth


def _either(words: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
