"""Turn ONNX's tree ensembles into full binary trees of one depth, which only their owner does.

Each node of the result sends a row right if one feature exceeds a cut. Split modes, sets and the
trees' own shapes all become features and cuts, so the architecture shows none of them.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import Array
from tercet.onnx import ordering
from tercet.onnx.architecture import Step
from tercet.onnx.draft import Draft
from tercet.onnx.ops.registry import DTYPES

ENSEMBLES = ("TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor")
MOST_LEAVES = 2**22

_MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]
_MIRRORED = {"LEQ": "GTE", "LT": "GT", "GTE": "LEQ", "GT": "LT"}
_AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]
_TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
_SIDES = ("true", "false")


class _Test(NamedTuple):
    feature: int
    mode: str
    values: list[float]
    if_true: Hashable
    if_false: Hashable
    nan_is_true: bool


class _Ensemble(NamedTuple):
    roots: list[Hashable]
    tests: dict[Hashable, _Test]
    leaves: dict[Hashable, Array]  # NaN for a target that the leaf gives no vote.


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
    given = {key.removesuffix("_as_tensor"): x for key, x in step.settings.items()}
    labels = given.get("classlabels_int64s") or given.get("classlabels_strings")
    targets = len(labels) if labels else given["n_targets"]
    if not 0 < targets <= MOST_LEAVES:
        raise ValueError(f"{targets} targets")
    aggregate = _word(given.get("aggregate_function", "SUM"), _AGGREGATES)
    transform = _word(given.get("post_transform", "NONE"), _TRANSFORMS)
    read = _read_by_position if step.op == "TreeEnsemble" else _read_by_name
    ensemble, dtype = read(given, targets), _dtype_of(step.inputs[0], draft)
    base = np.asarray(given.get("base_values", []), np.float64)
    if labels and targets == 2 and len(set(given["class_ids"])) == 1:
        base = _as_two_classes(ensemble, base, transform)
    if aggregate in ("MIN", "MAX") and np.isnan(list(ensemble.leaves.values())).any():
        raise InputError(f"with the aggregate {aggregate}, each leaf must vote on every target")
    step.inputs[0], offset, scale = _before_scaler(step.inputs[0], dtype, draft)
    try:
        roots = _Builder(ensemble, dtype, offset, scale).roots()
    except RecursionError:
        raise InputError("a tree has a cycle, or is far too deep") from None
    arrays = _laid_out(roots, _depth(roots, depth, targets), dtype, targets)
    if aggregate == "AVERAGE":
        arrays["leaves"], aggregate = arrays["leaves"] / len(roots), "SUM"
    step.op = "Forest"
    step.settings = arrays | {
        "base": np.broadcast_to(base if base.size else 0.0, targets),
        "aggregate": aggregate,
        "post_transform": transform,
    }
    if labels:
        step.settings["labels"] = np.array(labels)


def _word(value: int | str, words: list[str]) -> str:
    return words[value] if isinstance(value, int) else words[words.index(value)]


def _read_by_name(given: Mapping[str, Any], targets: int) -> _Ensemble:
    columns = ["treeids", "nodeids", "featureids", "modes", "values", "truenodeids", "falsenodeids"]
    nodes = list(zip(*(given[f"nodes_{name}"] for name in columns), strict=True))
    tracks = given.get("nodes_missing_value_tracks_true") or [0] * len(nodes)
    roots: dict[int, Hashable] = {}
    ensemble = _Ensemble([], {}, {})
    for (tree, node, feature, mode, value, yes, no), track in zip(nodes, tracks, strict=True):
        roots.setdefault(tree, (tree, node))
        if mode == "LEAF":
            ensemble.leaves[tree, node] = np.full(targets, np.nan)
        else:
            mode = _word(mode.removeprefix("BRANCH_"), _MODES)
            test = _Test(feature, mode, [value], (tree, yes), (tree, no), bool(track))
            ensemble.tests[tree, node] = test
    kind = "class" if "class_ids" in given else "target"
    votes = (given[f"{kind}_{name}"] for name in ("treeids", "nodeids", "ids", "weights"))
    for tree, node, target, weight in zip(*votes, strict=True):
        leaf = ensemble.leaves[tree, node]
        leaf[target] = weight if np.isnan(leaf[target]) else leaf[target] + weight
    return ensemble._replace(roots=list(roots.values()))


def _read_by_position(given: Mapping[str, Any], targets: int) -> _Ensemble:
    ensemble = _Ensemble([(0, root) for root in given["tree_roots"]], {}, {})
    members = iter(given.get("membership_values", ()))
    tracks = given.get("nodes_missing_value_tracks_true")
    for k, number in enumerate(given["nodes_modes"]):
        values = [given["nodes_splits"][k]]
        if _MODES[number] == "MEMBER":
            values = list(itertools.takewhile(lambda x: not np.isnan(x), members))
        yes, no = ((given[f"nodes_{x}leafs"][k], given[f"nodes_{x}nodeids"][k]) for x in _SIDES)
        feature, track = given["nodes_featureids"][k], bool(tracks and tracks[k])
        ensemble.tests[0, k] = _Test(feature, _MODES[number], values, yes, no, track)
    for k, vote in enumerate(zip(given["leaf_targetids"], given["leaf_weights"], strict=True)):
        ensemble.leaves[1, k] = np.full(targets, np.nan)
        ensemble.leaves[1, k][vote[0]] = vote[1]
    return ensemble


def _as_two_classes(ensemble: _Ensemble, base: Array, transform: str) -> Array:
    """Only the second class has votes. They are its probability, or else a margin."""
    votes = {name: np.nansum(leaf) for name, leaf in ensemble.leaves.items()}
    ensemble.leaves.update({name: np.array([-vote, vote]) for name, vote in votes.items()})
    is_probability = transform in ("NONE", "PROBIT") and min(votes.values()) >= 0
    start = base[-1] if base.size else 0.0
    return np.array([is_probability - start, start])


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
    def __init__(
        self, ensemble: _Ensemble, dtype: np.dtype[Any], offset: Array, scale: Array
    ) -> None:
        self._ensemble, self._scale = ensemble, scale
        pairs = list({(x.feature, value) for x in ensemble.tests.values() for value in x.values})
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
        return [self._node(root) for root in self._ensemble.roots]

    def _built(self, name: Hashable) -> _Node:
        if name in self._ensemble.leaves:
            return _Node(0, np.nan_to_num(self._ensemble.leaves[name]))
        test = self._as_set(self._ensemble.tests[name])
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

    def _as_set(self, test: _Test) -> _Test:
        """Exporters write a set of categories as a chain of equalities, which would be deep."""
        for _ in self._ensemble.tests:
            after = self._ensemble.tests.get(test.if_false)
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
