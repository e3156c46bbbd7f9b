"""Corpus entries that are left unread and unrun until a failure may be their own.

Only an entry of the very build that is being searched may wait so, since it cannot have changed.
"""

from collections.abc import Callable

from padfuzz.model.case import Case
from padfuzz.triage.review import Review


class Dormant:
    def __init__(self) -> None:
        self.reviews: list[Review] = []

    def claiming(self, case: Case) -> list[Review]:
        """Take out those that could account for a failure of this case as it is."""
        return self._take(lambda review: _claims(review, case))

    def reachable_from(self, case: Case) -> list[Review]:
        """Take out those whose own case this one could shrink to."""
        operators = set(case.names)
        return self._take(lambda review: operators.issuperset(review.entry.case.names))

    def _take(self, wanted: Callable[[Review], bool]) -> list[Review]:
        taken = list(filter(wanted, self.reviews))
        for review in taken:
            self.reviews.remove(review)
        return taken


def _claims(review: Review, case: Case) -> bool:
    trigger = review.record.trigger
    return case == review.entry.case or (trigger is not None and trigger.holds(case))
