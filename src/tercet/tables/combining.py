"""Put several owners' tables together: side by side on a key, or one below the other."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tercet.frontend.matching import Matching, plain_pairs
from tercet.frontend.primitives import as_tensor
from tercet.frontend.tensor import Tensor
from tercet.ir.errors import TraceError
from tercet.ir.placements import unpinned
from tercet.tables import frames
from tercet.tables.columns import Column, Held, Routed, holders_of
from tercet.tables.keys import keys_of
from tercet.tables.table import Names, Table, as_table


def join(left: Any, right: Any, on: Names, suffixes: tuple[str, str] = ("_x", "_y")) -> Table:
    """The inner join of two owners' tables, as a secret table in a random order.

    Every party learns its number of rows, and none learns a key or which rows matched. Keys may
    repeat on one side. Other columns that both tables have get the suffixes.
    """
    tables = _tables([left, right], "tc.join")
    names, _ = (table.named(on) for table in tables)
    shared = (tables[0].data.keys() & tables[1].data.keys()) - {*names}
    picked = [
        (name + suffix * (name in shared), side, column)
        for side, (table, suffix) in enumerate(zip(tables, suffixes, strict=True))
        for name, column in table.data.items()
        if not (side and name in names)
    ]
    if problem := frames.fault_in([name for name, _, _ in picked]):
        raise TraceError(f"after this join, {problem}")
    with unpinned():
        keys = [keys_of(tables, side, names) for side in (0, 1)]
        if not any(isinstance(x, Tensor) for x in keys):
            pairs = plain_pairs(*keys)
            columns = {
                name: x.changed(functools.partial(Held.rows, places=pairs[side]))
                for name, side, x in picked
            }
            return Table(columns, pairs.shape[1])
        matching = Matching(*map(as_tensor, keys))

    def routed(side: int, column: Column) -> Routed:
        return Routed([column], lambda values: matching.rows(side, as_tensor(values)))

    return Table({name: routed(side, x) for name, side, x in picked}, matching.size)


def concat(tables: Iterable[Any]) -> Table:
    """The rows of several tables with the same columns, which are matched by name."""
    if as_table(tables) is not None or not isinstance(tables, Iterable):
        raise TraceError("tc.concat takes a list of tables")
    pieces = _tables(tables, "tc.concat")
    names = pieces[0].columns
    for number, table in enumerate(pieces, 1):
        if odd := sorted(table.data.keys() ^ {*names}):
            raise TraceError(
                f"only one of tables 1 and {number} has the column {odd[0]!r}; rename it, or pick "
                "the common columns, as in t[['a', 'b']]"
            )
    with unpinned():
        columns = {name: _stacked(name, [x.data[name] for x in pieces]) for name in names}
        keep = None
        if any(x.keep is not None for x in pieces):
            keep = _chained(
                *(np.ones(x.length, bool) if x.keep is None else x.keep for x in pieces)
            )
    return Table(columns, sum(x.length for x in pieces), keep, all(x.is_vector for x in pieces))


def _stacked(name: str, pieces: Sequence[Column]) -> Column:
    if len({x.is_text for x in pieces}) > 1:
        number = 1 + [x.is_text for x in pieces].index(True)
        raise TraceError(f"the column {name!r} is text in table {number}, but not in all tables")
    held = [x for x in pieces if isinstance(x, Held)]
    is_together = len(held) == len(pieces) and holders_of(x.values for x in held)
    if not (is_together or any(x.has_secret_gaps for x in held)):
        return Routed(pieces, _chained)
    is_coded = pieces[0].is_text and any(isinstance(x.values, Tensor) for x in held)
    values = _chained(*(x.applied(lambda x: x.codes if is_coded else x.values) for x in pieces))
    has_gaps = any(x.missing is not None for x in held)
    missing = _chained(*(x.applied(Held.gaps) for x in pieces)) if has_gaps else None
    return Held(values, missing, pieces[0].is_text, held[0].origin)


def _chained(*vectors: Any) -> Any:
    return np.concatenate(vectors)


def _tables(values: Iterable[Any], use: str) -> list[Table]:
    found = [as_table(x) for x in values]
    if not found or any(x is None for x in found):
        raise TraceError(f"{use} takes tables; give pandas or Polars frames as the inputs")
    return [x for x in found if x is not None]
