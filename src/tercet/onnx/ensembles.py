"""Read the attributes of ONNX's three tree ensembles into one form."""

import itertools
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import Array
from tercet.onnx.architecture import Step

ENSEMBLES = ("TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor")
MOST_LEAVES = 2**22

_MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]
_AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]
_TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
_SIDES = ("true", "false")


class Test(NamedTuple):
    feature: int
    mode: str
    values: list[float]
    if_true: Hashable
    if_false: Hashable
    nan_is_true: bool


class Trees(NamedTuple):
    roots: list[Hashable]
    tests: dict[Hashable, Test]
    leaves: dict[Hashable, Array]  # NaN for a target that the leaf gives no vote.


class Ensemble(NamedTuple):
    trees: Trees
    base: Array  # For each target.
    aggregate: str
    transform: str
    labels: list[Any] | None


def read(step: Step) -> Ensemble:
    given = {key.removesuffix("_as_tensor"): x for key, x in step.settings.items()}
    labels = given.get("classlabels_int64s") or given.get("classlabels_strings")
    targets = len(labels) if labels else given["n_targets"]
    if not 0 < targets <= MOST_LEAVES:
        raise ValueError(f"{targets} targets")
    aggregate = _word(given.get("aggregate_function", "SUM"), _AGGREGATES)
    transform = _word(given.get("post_transform", "NONE"), _TRANSFORMS)
    trees = (_read_by_position if step.op == "TreeEnsemble" else _read_by_name)(given, targets)
    base = np.asarray(given.get("base_values", []), np.float64)
    if labels and targets == 2 and len(set(given["class_ids"])) == 1:
        base = _as_two_classes(trees, base, transform)
    if aggregate in ("MIN", "MAX") and any(np.isnan(x).any() for x in trees.leaves.values()):
        raise InputError(f"with the aggregate {aggregate}, each leaf must vote on every target")
    base = np.broadcast_to(base if base.size else 0.0, targets)
    return Ensemble(trees, base, aggregate, transform, labels)


def _word(value: int | str, words: list[str]) -> str:
    return words[value] if isinstance(value, int) else words[words.index(value)]


def _read_by_name(given: Mapping[str, Any], targets: int) -> Trees:
    columns = ["treeids", "nodeids", "featureids", "modes", "values", "truenodeids", "falsenodeids"]
    nodes = list(zip(*(given[f"nodes_{name}"] for name in columns), strict=True))
    tracks = given.get("nodes_missing_value_tracks_true") or [0] * len(nodes)
    roots: dict[int, Hashable] = {}
    trees = Trees([], {}, {})
    for (tree, node, feature, mode, value, yes, no), track in zip(nodes, tracks, strict=True):
        roots.setdefault(tree, (tree, node))
        if mode == "LEAF":
            trees.leaves[tree, node] = np.full(targets, np.nan)
        else:
            mode = _word(mode.removeprefix("BRANCH_"), _MODES)
            test = Test(feature, mode, [value], (tree, yes), (tree, no), bool(track))
            trees.tests[tree, node] = test
    kind = "class" if "class_ids" in given else "target"
    votes = (given[f"{kind}_{name}"] for name in ("treeids", "nodeids", "ids", "weights"))
    for tree, node, target, weight in zip(*votes, strict=True):
        leaf = trees.leaves[tree, node]
        leaf[target] = weight if np.isnan(leaf[target]) else leaf[target] + weight
    return trees._replace(roots=list(roots.values()))


def _read_by_position(given: Mapping[str, Any], targets: int) -> Trees:
    trees = Trees([(0, root) for root in given["tree_roots"]], {}, {})
    members = iter(given.get("membership_values", ()))
    tracks = given.get("nodes_missing_value_tracks_true")
    for k, number in enumerate(given["nodes_modes"]):
        values = [given["nodes_splits"][k]]
        if _MODES[number] == "MEMBER":
            values = list(itertools.takewhile(lambda x: not np.isnan(x), members))
        yes, no = ((given[f"nodes_{x}leafs"][k], given[f"nodes_{x}nodeids"][k]) for x in _SIDES)
        feature, track = given["nodes_featureids"][k], bool(tracks and tracks[k])
        trees.tests[0, k] = Test(feature, _MODES[number], values, yes, no, track)
    for k, vote in enumerate(zip(given["leaf_targetids"], given["leaf_weights"], strict=True)):
        trees.leaves[1, k] = np.full(targets, np.nan)
        trees.leaves[1, k][vote[0]] = vote[1]
    return trees


def _as_two_classes(trees: Trees, base: Array, transform: str) -> Array:
    """Only the second class has votes. They are its probability, or else a margin."""
    votes = {name: np.nansum(leaf) for name, leaf in trees.leaves.items()}
    trees.leaves.update({name: np.array([-vote, vote]) for name, vote in votes.items()})
    is_probability = transform in ("NONE", "PROBIT") and min(votes.values()) >= 0
    start = base[-1] if base.size else 0.0
    return np.array([is_probability - start, start])
