"""Turn ONNX's tree ensembles into full binary trees of one depth, which only their owner does.

Each node of the result sends a row right if one feature exceeds a cut. Split modes, sets and the
trees' own shapes all become features and cuts, so the architecture shows none of them.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import Array
from tercet.onnx import ensembles, ordering
from tercet.onnx.architecture import Step
from tercet.onnx.draft import Draft
from tercet.onnx.ensembles import MOST_LEAVES, Test, Trees
from tercet.onnx.ops.registry import DTYPES

_MIRRORED = {"LEQ": "GTE", "LT": "GT", "GTE": "LEQ", "GT": "LT"}


class _Cut(NamedTuple):
    key: int  # Of the largest value that goes left.
    is_strict: bool  # Whether the threshold itself goes right.


class _Node(NamedTuple):
    depth: int
    leaf: Array | None = None
    feature: int = 0
    cut: _Cut = _Cut(0, False)
    nan_goes_left: bool = False
    children: tuple[_Node, ...] = ()


def pad(step: Step, draft: Draft, depth: int | None) -> None:
    """Make the step a Forest."""
    ensemble, dtype = ensembles.read(step), _dtype_of(step.inputs[0], draft)
    targets, aggregate, labels = len(ensemble.base), ensemble.aggregate, ensemble.labels
    step.inputs[0], offset, scale = _before_scaler(step.inputs[0], dtype, draft)
    try:
        roots = _Builder(ensemble.trees, dtype, offset, scale).roots()
    except RecursionError:
        raise InputError("a tree has a cycle, or is far too deep") from None
    arrays = _laid_out(roots, _depth(roots, depth, targets), dtype, targets)
    if aggregate == "AVERAGE":
        arrays["leaves"], aggregate = arrays["leaves"] / len(roots), "SUM"
    step.op = "Forest"
    step.settings = arrays | {
        "base": ensemble.base,
        "aggregate": aggregate,
        "post_transform": ensemble.transform,
    }
    if labels:
        step.settings["labels"] = np.array(labels)


def _dtype_of(name: str, draft: Draft) -> np.dtype[Any]:
    """The float type in which the trees compare."""
    dtypes = {port.name: port.dtype for port in draft.inputs}
    while (step := draft.maker(name)) and step.op not in ("Cast", "Scaler", "Normalizer"):
        name = step.inputs[0]
    found = DTYPES.get(step.settings.get("to", 0)) if step else dtypes.get(name)
    return np.dtype(np.float64 if found is not None and found == np.float64 else np.float32)


def _before_scaler(name: str, dtype: np.dtype[Any], draft: Draft) -> tuple[str, Array, Array]:
    """A scaler keeps or reverses the order of each feature, so the cuts can take its place."""
    scaler = draft.maker(name)
    while scaler and scaler.op in ("Identity", "Cast") and scaler.settings.get("to", 1) == 1:
        scaler = draft.maker(scaler.inputs[0])
    if not scaler or scaler.op != "Scaler":
        return name, np.zeros(1, dtype), np.ones(1, dtype)
    offset, scale = scaler.settings.get("offset", [0]), scaler.settings.get("scale", [1])
    return scaler.inputs[0], np.array(offset, dtype), np.array(scale, dtype)


class _Builder:
    def __init__(self, trees: Trees, dtype: np.dtype[Any], offset: Array, scale: Array) -> None:
        self._trees, self._scale = trees, scale
        pairs = list({(x.feature, value) for x in trees.tests.values() for value in x.values})
        features = np.array([feature for feature, _ in pairs], np.int64)
        thresholds = np.array([value for _, value in pairs], np.float64)
        if np.isnan(thresholds).any() or ((features < 0) | (features >= 2**31)).any():
            raise ValueError("a threshold is NaN, or a feature is out of range")
        offset, scale = (x[features if x.size > 1 else 0] for x in (offset, scale))
        thresholds = np.where(scale < 0, -thresholds, thresholds)

        def last(holds: Callable[[Array, Array], Array]) -> list[int]:
            def is_left(x: Array) -> Array:
                return holds((x - offset) * abs(scale), thresholds)

            return ordering.last_keys(is_left, len(pairs), dtype)

        # For each threshold, the cuts below and above the values that equal it.
        ends = zip(last(np.less), last(np.less_equal), strict=True)
        self._cuts = {
            pair: (_Cut(low, True), _Cut(high, False))
            for pair, (low, high) in zip(pairs, ends, strict=True)
        }
        self._node = functools.cache(self._built)

    def roots(self) -> list[_Node]:
        return [self._node(root) for root in self._trees.roots]

    def _built(self, name: Hashable) -> _Node:
        if name in self._trees.leaves:
            return _Node(0, np.nan_to_num(self._trees.leaves[name]))
        test = self._as_set(self._trees.tests[name])
        yes, no, mode = self._node(test.if_true), self._node(test.if_false), test.mode
        at_nan = yes if test.nan_is_true else no
        if self._scale[test.feature if self._scale.size > 1 else 0] < 0:
            mode = _MIRRORED.get(mode, mode)
        if mode in ("GTE", "GT", "NEQ"):
            yes, no = no, yes
        ends = sorted({self._cuts[test.feature, value] for value in test.values})
        if mode in _MIRRORED:
            return _search(test.feature, [ends[0][mode in ("LEQ", "GT")]], [yes, no], at_nan)
        cuts = [cut for pair in ends for cut in pair]
        return _search(test.feature, cuts, [no, yes] * len(ends) + [no], at_nan)

    def _as_set(self, test: Test) -> Test:
        """Exporters write a set of categories as a chain of equalities, which would be deep."""
        for _ in self._trees.tests:
            after = self._trees.tests.get(test.if_false)
            if not after or {test.mode, after.mode} != {"EQ"}:
                break
            if (after.feature, after.if_true) != (test.feature, test.if_true):
                break
            track = test.nan_is_true or after.nan_is_true
            test = after._replace(values=test.values + after.values, nan_is_true=track)
        return test


def _search(feature: int, cuts: list[_Cut], ends: list[_Node], at_nan: _Node) -> _Node:
    """A balanced tree that finds the interval of a value among rising cuts."""
    if not cuts:
        return ends[0]
    middle = len(cuts) // 2
    left = _search(feature, cuts[:middle], ends[: middle + 1], at_nan)
    right = _search(feature, cuts[middle + 1 :], ends[middle + 1 :], at_nan)
    nan_goes_left = any(end is at_nan for end in ends[: middle + 1])
    depth = 1 + max(left.depth, right.depth)
    return _Node(depth, None, feature, cuts[middle], nan_goes_left, (left, right))


def _depth(roots: list[_Node], wanted: int | None, targets: int) -> int:
    depth = max(1, *(root.depth for root in roots))
    if wanted is not None and wanted < depth:
        raise InputError(f"its trees need a depth of {depth}, more than {wanted}")
    depth = wanted or depth
    if len(roots) << min(depth, 64) > min(MOST_LEAVES, 16 * MOST_LEAVES // targets):
        raise InputError(
            f"padded to a depth of {depth}, its {len(roots)} trees have too many leaves; "
            "train them with a smaller max_depth"
        )
    return depth


def _laid_out(
    roots: list[_Node], depth: int, dtype: np.dtype[Any], targets: int
) -> dict[str, Array]:
    """Level after level. Within a level of n places, place p leads to p and to n + p."""
    shape = (2**depth - 1, len(roots))
    features, keys = np.zeros(shape, np.int32), np.zeros(shape, np.int64)
    nan_goes_left, is_strict = np.zeros(shape, bool), np.zeros(shape, bool)
    leaves = np.zeros((len(roots), 2**depth, targets))
    pending = [(node, tree, 0, 0) for tree, node in enumerate(roots)]
    while pending:
        node, tree, level, place = pending.pop()
        if node.leaf is not None:
            leaves[tree, place :: 2**level] = node.leaf
            continue
        at = 2**level - 1 + place, tree
        features[at], nan_goes_left[at] = node.feature, node.nan_goes_left
        keys[at], is_strict[at] = node.cut
        pending += [(x, tree, level + 1, place + (k << level)) for k, x in enumerate(node.children)]
    return {
        "features": features,
        "keys": keys.astype(f"i{dtype.itemsize}"),
        "is_strict": is_strict,
        "nan_goes_left": nan_goes_left,
        "leaves": leaves,
    }
