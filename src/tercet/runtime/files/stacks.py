"""Work on many columns of one length as if they were one, since each call has a fixed cost."""

from collections.abc import Callable, Iterator, Mapping

import polars as pl

_STACK_CELLS = 500_000

Columns = Mapping[int, pl.Series]
Cellwise = Callable[[pl.Series], pl.Series]


def mapped(columns: Columns, function: Cellwise) -> dict[int, pl.Series]:
    return {
        column: found.slice(index * height, height)
        for group, height, found in _stacks(columns, function)
        for index, column in enumerate(group)
    }


def counts(columns: Columns, test: Cellwise) -> dict[int, int]:
    """How many cells of each column pass."""
    passed: dict[int, int] = {}
    for group, height, found in _stacks(columns, test):
        totals = found.fill_null(False).to_numpy().reshape(-1, height).sum(axis=1)
        passed.update(zip(group, totals.tolist(), strict=True))
    return passed


def matches(columns: Columns, pattern: str) -> dict[int, int]:
    return counts(columns, lambda text: text.str.contains(pattern))


def _stacks(columns: Columns, function: Cellwise) -> Iterator[tuple[list[int], int, pl.Series]]:
    numbers, height = list(columns), max(map(len, columns.values()), default=1)
    step = max(_STACK_CELLS // height, 1)
    for start in range(0, len(numbers), step):
        group = numbers[start : start + step]
        yield group, height, function(pl.concat([columns[x] for x in group], rechunk=True))
