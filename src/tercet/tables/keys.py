"""The key of each row of a join, as a code that its owner computes in the clear."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tercet.frontend.primitives import as_tensor, record
from tercet.frontend.tensor import Tensor
from tercet.ir.calls import NumpyCall
from tercet.ir.errors import TraceError
from tercet.ir.types import BOOL, UINT64, Shape
from tercet.tables import codes
from tercet.tables.columns import Held, holders_of, refuse
from tercet.tables.table import Table


def keys_of(tables: Sequence[Table], side: int, names: Sequence[str]) -> Any:
    """As uint64 of shape (rows, 2)."""
    table, other = tables[side], tables[1 - side]
    columns = [x for name in names if isinstance(x := table.data[name], Held)]
    if len(columns) < len(names) or not holders_of([table.keep, *(x.values for x in columns)]):
        raise TraceError(
            "a join needs tables whose keys and filters their owners know; join first, and then "
            "concatenate, filter or share the result"
        )
    shape = (table.length, 2)
    each = [_codes(x, other.data[name].is_text) for name, x in zip(names, columns, strict=True)]
    keys = _computed(codes.combined, each, UINT64, shape) if each[1:] else each[0]
    if table.keep is None:
        return keys
    return _computed(codes.unmatched_unless, [table.keep, keys], UINT64, shape, side=side)


def _codes(column: Held, is_against_text: bool) -> Any:
    """Text is read as a number only against numbers, which have lost any leading zeros."""
    subject, values = column.origin or "a column", column.values
    if not column.is_text:
        values = column.complete()
        if values.dtype.kind == "f":
            bits = np.finfo(values.dtype).nmant + 1
            failed = (np.floor(values) != values) | (np.abs(values) >= 2.0**bits)
            fault = f"{subject} is no key, since it is not all whole numbers below 2^{bits}"
            refuse(failed, f"{fault}; read such IDs as text")
        return _computed(codes.of_numbers, [values], UINT64, (len(values), 2))
    refuse(column.gaps(), f"{subject} has missing keys; first use the table's .dropna(...)")
    if is_against_text:
        return column.codes[:, :2]
    refuse(
        _computed(codes.is_ambiguous, [column.codes], BOOL, ()),
        f"{subject} spells one number in two ways, such as 7 and 007, and the other table's keys "
        "are numbers; read both tables' IDs as text",
    )
    return column.codes[:, 2:]


def _computed(
    function: Callable[..., Any], args: Sequence[Any], dtype: Any, shape: Shape, **settings: int
) -> Any:
    bound = functools.partial(function, **settings)
    if not any(isinstance(x, Tensor) for x in args):
        return bound(*args)
    call = NumpyCall.of(function.__name__, bound, len(args), str(settings))
    return record("numpy", list(map(as_tensor, args)), (call,), dtype, shape, holders_of(args))
