"""Statistics of groups whose members may be secret. A group that is too small gets rubbish."""

from typing import Any

import numpy as np

from tercet.frontend import origins
from tercet.frontend.privacy import share
from tercet.tables.columns import holders_of, only

STATISTICS = ("sum", "mean", "std", "var", "min", "max", "median")


class Members:
    """`inside` holds booleans of shape (groups, rows). No row is in two groups."""

    def __init__(self, inside: Any) -> None:
        self.inside, self._weights = inside, inside.astype(np.int64)
        self.count = np.sum(self._weights, axis=1)

    @staticmethod
    def needed(statistic: str, ddof: int = 0) -> int:
        """The rows without which a statistic is not defined."""
        return 0 if statistic == "sum" else 1 + ddof

    def sum(self, x: Any) -> Any:
        return self._weights @ x

    def mean(self, x: Any) -> Any:
        total = self.sum(x.astype(float) if holders_of([x, self.inside]) else x)  # Nothing wraps.
        if holders_of([total]):
            return total / self._freedom(0)
        return origins.traced(np.divide, _divided, (total, self._freedom(0)), {})

    def std(self, x: Any, ddof: int) -> Any:
        deviations = only(self.inside, x - self.mean(x)[:, None])
        return np.linalg.norm(deviations, axis=1) / np.sqrt(self._freedom(ddof))

    def var(self, x: Any, ddof: int) -> Any:
        return np.square(self.std(x, ddof))

    def min(self, x: Any) -> Any:
        return np.min(np.where(self.inside, x, np.max(x)), axis=1) if len(x) else self._none(x)

    def max(self, x: Any) -> Any:
        return np.max(np.where(self.inside, x, np.min(x)), axis=1) if len(x) else self._none(x)

    def median(self, x: Any) -> Any:
        """One sort serves all groups, once each is moved to a stretch of numbers of its own.

        The rows that are in no group come first.
        """
        if not len(x):
            return self.mean(x)
        numbers = np.arange(1, len(self.count) + 1)
        group, starts = numbers @ self._weights, len(x) - np.cumsum(self.count[::-1])[::-1]
        middles = starts + np.stack([(self.count - 1) // 2, self.count // 2])
        middles = np.clip(middles, 0, len(x) - 1)
        if holders_of([x, group]):  # Floating point would round the moved values.
            return np.mean(np.take(np.take(x, np.lexsort(np.stack([x, group]))), middles), axis=0)
        x = share(x).astype(float)
        stretch = np.ptp(x) + 1
        ordered = np.sort(x + group * stretch)
        return np.mean(np.take(ordered, middles) - numbers * stretch, axis=0)

    def _none(self, x: Any) -> Any:
        return np.zeros(len(self.count), x.dtype)

    def _freedom(self, ddof: int) -> Any:
        return np.maximum(self.count - ddof, 1)


def _divided(total: Any, count: Any) -> Any:
    """A quotient's error is relative. Dividing the remainder too makes it absolute, which `std`
    needs when the spread is small beside the mean.
    """
    rough = total / count
    return rough + (total - rough * count) / count
