"""Count distinct cases in a fixed amount of memory."""

from collections.abc import Sequence

import numpy as np

_WAYS = 8  # keys in each row of the table


class SeenKeys:
    """Exact until it is about half full. After that it forgets, so a rare repeat counts again."""

    def __init__(self, slots: int = 2**22) -> None:
        self._table = np.zeros((slots // _WAYS, _WAYS), np.int64)
        self._next = np.zeros(len(self._table), np.uint8)

    def add(self, keys: Sequence[int], salt: int = 0) -> int:
        """Record `keys`, and return how many of them were new."""
        fresh = np.unique(np.array(keys, np.int64) ^ salt)
        fresh = fresh[~(self._table[fresh % len(self._table)] == fresh[:, None]).any(axis=1)]
        count = len(fresh)
        while len(fresh):  # keys that share a row go in one at a time
            rows, first = np.unique(fresh % len(self._table), return_index=True)
            self._table[rows, self._next[rows] % _WAYS] = fresh[first]
            self._next[rows] += 1
            fresh = np.delete(fresh, first)
        return count
