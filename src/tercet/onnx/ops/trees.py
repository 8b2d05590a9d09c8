"""Full binary trees, evaluated as whole tensors.

Every node of every tree is compared for every row, so nothing depends on the path that a row takes.
The results of one level then split the rows that reach it, until one leaf of each tree is left.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.frontend.dispatch import dispatched
from tercet.frontend.loops import scan
from tercet.frontend.privacy import narrow, require, share
from tercet.frontend.tensor import Tensor
from tercet.ir.types import Array
from tercet.onnx.ops.classical import TRANSFORMS, as_rows
from tercet.onnx.ops.layout import gather
from tercet.onnx.ops.registry import op
from tercet.onnx.ordering import floats_of, keys_of
from tercet.onnx.values import Value, bounded, fixed, is_joint, is_secret, reach

_LEAVES_AT_ONCE = 2**20  # Times rows. It bounds the memory of a run.
_TIE = 2.0**-20  # Votes that tie in the training library differ by this, at most, once rounded.
_AGGREGATES: dict[str, Callable[..., Value]] = {"SUM": np.sum, "MIN": np.min, "MAX": np.max}


@op(
    "Forest",
    only={"aggregate": list(_AGGREGATES), "post_transform": list(TRANSFORMS)},
    results=2,
)
def forest(
    x: Value,
    *,
    features: Value,
    keys: Value,
    is_strict: Value,
    nan_goes_left: Value,
    leaves: Value,
    base: Value,
    aggregate: str,
    post_transform: str,
    labels: Value = None,
) -> Value:
    x = as_rows(x)
    require(features < x.shape[1], "the rows must have every feature that the trees use")
    if is_secret(x):
        table, cuts = bounded(x)[:, None], _fixed_cuts(keys, is_strict)[None]
    else:
        table, cuts = _digits_of_rows(x, keys.dtype.itemsize), _digits(keys)
        features = features + nan_goes_left * np.int32(x.shape[1])
    levels = [slice(2**k - 1, 2 ** (k + 1) - 1) for k in range(len(keys).bit_length())]
    tests = [_test(table, features[level], cuts[:, level]) for level in levels]

    def scores_of(rows: Value) -> Value:
        columns = rows.transpose(1, 2, 0)
        right = tests[0](columns)
        reached = np.concatenate([~right, right])
        for test in tests[1:]:
            right = reached & test(columns)
            reached = np.concatenate([reached ^ right, right])
        return _votes(reached, leaves, aggregate)

    batch = max(_LEAVES_AT_ONCE // (leaves.shape[0] * leaves.shape[1]), 1)
    scores = _in_batches(scores_of, table, batch) + base
    results = TRANSFORMS[post_transform](scores)
    if labels is None:
        return results
    return gather(labels, np.argmax(scores - _TIE * np.arange(len(labels)), 1)), results


@dispatched
def _digits(keys: Array) -> Array:
    """Keys in pieces of 32 bits, whose sums and differences no integer op refuses."""
    if keys.dtype.itemsize == 4:
        return keys[None]
    return np.stack([keys >> 32, (keys & 0xFFFFFFFF) - 2**31]).astype(np.int32)


@dispatched
def _digits_of_rows(x: Array, itemsize: int) -> Array:
    """Each feature comes twice: with NaN above all numbers, and with NaN below them."""
    with np.errstate(over="ignore"):
        keys = keys_of(x.astype(f"f{itemsize}"))
    top = np.iinfo(keys.dtype).max
    both = np.concatenate([np.where(np.isnan(x), end, keys) for end in (top, -top)], 1)
    return _digits(both).swapaxes(0, 1).copy()


def _fixed_cuts(keys: Value, is_strict: Value) -> Value:
    bound = 4 * reach()  # Beyond all that the guard on the rows lets pass.
    return narrow(_cuts_on_grid(keys, is_strict, 2.0 ** -fixed().fractional, bound), bound)


@dispatched
def _cuts_on_grid(keys: Array, is_strict: Array, unit: float, bound: float) -> Array:
    """For rows that are already in fixed point: half way to the next float, where the library's
    rounding turns. If the floats lie closer than the grid, the threshold itself keeps its side."""
    last, first = (
        np.clip(floats_of(keys + k).astype(np.float64), unit - bound, bound) / unit for k in (0, 1)
    )
    middle = np.floor((last + first) / 2)
    kept = np.where(
        is_strict, np.minimum(middle, np.rint(first) - 1), np.maximum(middle, np.rint(last))
    )
    return kept * unit


@dispatched
def _one_hot(features: Array, count: int) -> Array:
    return np.equal(features.reshape(-1, 1), np.arange(count))


def _test(table: Value, features: Value, cuts: Value) -> Callable[[Value], Value]:
    """Of one level: from (digits, features, rows) to whether (places, trees, rows) go right."""
    is_hidden = isinstance(features, Tensor) and is_joint(table, features)
    if is_hidden:
        selector = share(_one_hot(features, table.shape[2]).astype(np.uint8)).astype(np.int64)

    def gap(columns: Value, cut: Value) -> Value:
        if is_hidden:
            chosen = (selector @ columns).reshape(*features.shape, -1)
        else:
            chosen = gather(columns, features)
        return chosen - (cut if cut.dtype.kind == "f" else cut.astype(np.int64))[..., None]

    def goes_right(columns: Value) -> Value:
        first, *rest = map(gap, columns, cuts, strict=True)
        return (first.astype(np.float64) * 2**32 + rest[0] if rest else first) > 0

    return goes_right


def _votes(reached: Value, leaves: Value, aggregate: str) -> Value:
    """From (leaves, trees, rows) and (trees, leaves, targets) to (rows, targets)."""
    if aggregate == "SUM":
        weights = leaves.transpose(2, 1, 0).reshape(leaves.shape[2], -1)
        return (weights @ reached.reshape(weights.shape[1], -1)).T
    return _AGGREGATES[aggregate](reached.transpose(1, 2, 0) @ leaves, 0)


def _in_batches(function: Callable[[Value], Value], rows: Value, most: int) -> Any:
    if (count := -(-len(rows) // most)) <= 1:
        return function(rows)
    size = -(-len(rows) // count)
    padded = np.concatenate([rows, rows[: count * size - len(rows)]])
    _, results = scan(
        lambda _, x: (None, function(x)), None, padded.reshape(count, size, *rows.shape[1:])
    )
    return results.reshape(count * size, -1)[: len(rows)]
