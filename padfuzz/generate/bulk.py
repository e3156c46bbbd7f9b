"""Choices from Hypothesis in bulk. A choice of its own would cost more than running the case."""

from collections.abc import Sequence

import hypothesis
from hypothesis import strategies as st

from padfuzz.model.draw import Draw, T

_BLOCK = 4096  # bytes; Hypothesis mixes in a program's own constants, but none this long
_BLOCKS = 3  # for each time that it is asked
_BYTES = st.binary(min_size=_BLOCK, max_size=_BLOCK)
_WORD = 7  # bytes


class Bulk(Draw):
    """Each choice takes only as many bits as it needs."""

    def __init__(self, seed: str, position: int = 0) -> None:
        self.position = position  # how often Hypothesis has been asked
        self._seed = seed
        self._words = list[int]()
        self._bits = 0
        self._range = 1

    def below(self, count: int) -> int:
        if self._range < count << 8:
            self._refill()
        self._range //= count
        self._bits, chosen = divmod(self._bits, count)
        return chosen

    def pick(self, options: Sequence[T]) -> T:
        """As the base class has it, with one call less on the hottest path."""
        count = len(options)
        if self._range < count << 8:
            self._refill()
        self._range //= count
        self._bits, chosen = divmod(self._bits, count)
        return options[chosen]

    def _refill(self) -> None:
        if not self._words:
            self.position += 1
            data = _generated(f"{self._seed} {self.position}")
            starts = range(0, len(data) - _WORD, _WORD)
            self._words = [int.from_bytes(data[at : at + _WORD]) for at in starts]
        self._bits = self._words.pop()
        self._range = 256**_WORD


def _generated(seed: str) -> bytes:
    blocks: list[bytes] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        # From the defaults, so that no profile of the user's or of a CI system applies.
        hypothesis.settings.get_profile("default"),
        max_examples=_BLOCKS + 1,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(_BYTES)
    def collect(block: bytes) -> None:
        blocks.append(block)

    collect()
    return b"".join([block for block in blocks if any(block)])  # its first example is all zeros
