"""Reveal and return columns, without the rows that a filter left out or the cells withheld."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tercet.frontend.functions.order import shuffle
from tercet.frontend.privacy import share
from tercet.ir import nests
from tercet.ir.errors import TraceError
from tercet.ir.placements import unpinned
from tercet.tables.columns import Column, Held, holders_of, only, settled, taken
from tercet.tables.text import refuse_text


def revealed(
    columns: Mapping[str, Column], keep: Any, reveal: Callable[[Any], Any]
) -> tuple[dict[str, Held], Any]:
    """The columns and the filter as their receiver has them."""
    held = _showable(columns)
    with unpinned():
        parts = {name: _blank_parts(x, keep) for name, x in held.items() if not x.is_text}
        if keep is None or _labels_tell_places(held):
            parts, keep = nests.transform(lambda x: x if x is None else reveal(x), (parts, keep))
        else:
            parts, keep = _packed(parts, keep, reveal)
    return held | {name: Held(*each) for name, each in parts.items()}, keep


def _showable(columns: Mapping[str, Column]) -> dict[str, Held]:
    """Of text, only what is public can be shown: the labels of groups."""
    for name, x in columns.items():
        if x.is_text and not (isinstance(x, Held) and x.is_plain):
            refuse_text(name)
    return {name: settled(x) for name, x in columns.items()}


def _labels_tell_places(columns: Mapping[str, Held]) -> bool:
    """Text cannot be shuffled. That is harmless only if the public labels tell the rows apart."""
    if not (texts := [name for name, x in columns.items() if x.is_text]):
        return False
    labels = list(zip(*(x.values.tolist() for x in columns.values() if x.is_plain), strict=True))
    if len(set(labels)) < len(labels):
        raise TraceError(f"add the public text {texts[0]!r} to a filtered table after the run")
    return True


def _blank_parts(column: Held, keep: Any) -> list[Any]:
    """Its values, and its gaps if it may have some. What lies under a gap is not shown either."""
    if column.missing is not None:
        column = replace(column, values=only(~column.missing, column.values))
    column = column if keep is None else column.blanked(keep)
    return [column.values] if column.missing is None else [column.values, column.missing]


def _packed(parts: Any, keep: Any, reveal: Callable[[Any], Any]) -> tuple[Any, Any]:
    """Reveal the rows that pass, in their order, but not the places that they had.

    Each gets its rank among them, and the others 0. Secret rows are then shuffled, so the ranks
    appear in a uniform order, and the receiver sorts by them.
    """
    vectors = [only(keep, np.cumsum(keep)), *nests.leaves(parts)]
    if holders_of(vectors):
        vectors = [reveal(x) for x in _by_rank(vectors)]
    else:
        # A secret integer is exact as a fixed-point number, whatever its size.
        mixed = shuffle(np.stack([share(x).astype(float) for x in vectors], axis=1))
        shuffled = [x.astype(like.dtype) for x, like in zip(mixed.T, vectors, strict=True)]
        vectors = _by_rank([reveal(x) for x in shuffled])
    return nests.refill(parts, vectors[1:]), vectors[0] > 0


def _by_rank(vectors: list[Any]) -> list[Any]:
    order = np.argsort(vectors[0], kind="stable")
    return [taken(x, order) for x in vectors]


def returned(
    columns: Mapping[str, Column], keep: Any
) -> tuple[Any, Callable[[Any], dict[str, Held]]]:
    """What a run returns, and what makes plain columns of those parts that a party gets."""
    held = _showable(columns)
    parts = {
        name: (x.values, True if x.missing is None else ~x.missing) for name, x in held.items()
    }
    is_text = {name: x.is_text for name, x in held.items()}
    private = [name for name, x in held.items() if not x.is_plain]

    def assemble(values: Any) -> dict[str, Held]:
        parts, keep = values
        found = {
            name: Held(x, None if present is True else ~present, is_text[name])
            for name, (x, present) in parts.items()
            if x is not None and present is not None
        }
        if keep is None or (private and not found.keys() & private):
            return {}
        return (
            found if keep is True else {n: x.rows(np.flatnonzero(keep)) for n, x in found.items()}
        )

    return (parts, True if keep is None else keep), assemble
