"""Search an ordered list of releases for the one where a fault came or went."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum


class ReleaseVerdict(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"  # says nothing either way


class Conclusion(StrEnum):
    FIRST_BAD = "first-bad"
    FIRST_FIXED = "first-fixed"
    BOTH_GOOD = "both-good"  # the ends agree, so there is nothing to search for
    BOTH_BAD = "both-bad"
    UNDECIDED = "undecided"  # fewer than two releases could be judged


@dataclass(frozen=True)
class Bisection:
    conclusion: Conclusion
    verdicts: dict[str, ReleaseVerdict]  # of the releases that were tried, oldest first
    before: str = ""  # the last release known to behave like the old end
    suspects: tuple[str, ...] = ()  # the change came with one of these; all but the last skipped

    @property
    def release(self) -> str | None:
        """The first bad or first fixed release, unless skips leave several suspects."""
        return self.suspects[0] if len(self.suspects) == 1 else None

    def __str__(self) -> str:
        judged = [
            name for name, verdict in self.verdicts.items() if verdict != ReleaseVerdict.SKIPPED
        ]
        if self.conclusion is Conclusion.UNDECIDED:
            if not judged:
                return "No release in the range could be judged."
            return f"Only {judged[0]} could be judged, and it is {self.verdicts[judged[0]]}."
        if not self.suspects:
            state = self.verdicts[judged[0]]
            return f"Both {judged[0]} and {judged[-1]} are {state}, so there is no change to find."
        what = "bad" if self.conclusion is Conclusion.FIRST_BAD else "fixed"
        before = f"{self.before} is {self.verdicts[self.before]}"
        if self.release:
            return f"The first {what} release is {self.release}; {before}."
        return (
            f"The first {what} release is one of {', '.join(self.suspects)}; {before}, "
            f"and those before {self.suspects[-1]} were skipped."
        )


def bisect(releases: Sequence[str], test: Callable[[str], ReleaseVerdict]) -> Bisection:
    """`releases` runs from oldest to newest. `test` is called at most once for each.

    A skipped end gives way to the nearest release that can be judged. If the fault came and went
    several times, the answer is one of the changes in the direction that the ends show.
    """
    seen: dict[int, ReleaseVerdict] = {}

    def first_judged(positions: Sequence[int]) -> int | None:
        for at in positions:
            if at not in seen:
                seen[at] = ReleaseVerdict(test(releases[at]))
            if seen[at] is not ReleaseVerdict.SKIPPED:
                return at
        return None

    def verdicts() -> dict[str, ReleaseVerdict]:
        return {releases[at]: seen[at] for at in sorted(seen)}

    low = first_judged(range(len(releases)))
    high = first_judged(range(len(releases))[::-1])
    if low is None or high is None or low == high:
        return Bisection(Conclusion.UNDECIDED, verdicts())
    was_good = seen[low] is ReleaseVerdict.GOOD
    if seen[low] is seen[high]:
        return Bisection(Conclusion.BOTH_GOOD if was_good else Conclusion.BOTH_BAD, verdicts())
    while (middle := first_judged(_middle_first(low, high))) is not None:
        if seen[middle] is seen[low]:
            low = middle
        else:
            high = middle
    conclusion = Conclusion.FIRST_BAD if was_good else Conclusion.FIRST_FIXED
    return Bisection(conclusion, verdicts(), releases[low], tuple(releases[low + 1 : high + 1]))


def _middle_first(low: int, high: int) -> list[int]:
    return sorted(range(low + 1, high), key=lambda at: abs(2 * at - low - high))
