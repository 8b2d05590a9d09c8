"""Sums of trees. Those that a constructor gets become an ONNX graph, and run as whole tensors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tercet.moose.computation.dtypes import DType
from tercet.moose.edsl import base as ops
from tercet.moose.edsl.expressions import Expression
from tercet.moose.errors import BadValueError
from tercet.moose.predictors.predictor import Predictor, by_graph

if TYPE_CHECKING:
    from onnx import ModelProto


class DecisionTreeRegressor(Predictor):
    """Each argument goes by node, and node 0 is the root. A row goes left if below the condition.

    `children` is the pair of the left and the right ones, which are 0 or -1 for a leaf.
    """

    def __init__(
        self, weights: Any, children: Sequence[Any], split_conditions: Any, split_indices: Any
    ) -> None:
        super().__init__()
        self.weights, (self.left, self.right) = weights, children
        self.split_conditions, self.split_indices = split_conditions, split_indices

    @classmethod
    def from_json(cls, tree_json: Mapping[str, Any]) -> Self:
        """From one tree of a model that XGBoost saved."""
        children = tree_json["left_children"], tree_json["right_children"]
        splits = tree_json["split_conditions"], tree_json["split_indices"]
        return cls(tree_json["base_weights"], children, *splits)

    def _by_weights(self, x: Expression, dtype: DType) -> Expression:
        return ops.squeeze(by_graph(x, _graph_of([self], [0], 1, 0, 1)), 1)


class TreeEnsemble(Predictor):
    """Each leaf counts times the learning rate."""

    def __init__(
        self,
        trees: Sequence[DecisionTreeRegressor],
        n_features: int,
        base_score: float,
        learning_rate: float,
    ) -> None:
        super().__init__()
        if not trees:
            raise BadValueError("an ensemble needs at least one tree")
        self.trees, self.n_features = list(trees), n_features
        self.base_score, self.learning_rate = base_score, learning_rate

    def _sums(self, x: Expression, columns: Sequence[int], width: int) -> Expression:
        graph = _graph_of(self.trees, columns, width, self.base_score, self.learning_rate)
        return by_graph(x, graph)

    def _by_weights(self, x: Expression, dtype: DType) -> Expression:
        return self._sums(x, [0] * len(self.trees), 1)


class TreeEnsembleRegressor(TreeEnsemble):
    op_type = "TreeEnsembleRegressor"

    def _scores(self, x: Expression, dtype: DType) -> Expression:
        return ops.squeeze(super()._scores(x, dtype), 1)


class TreeEnsembleClassifier(TreeEnsemble):
    """`tree_class_map` gives each tree's class. With two classes, all score for the second."""

    op_type = "TreeEnsembleClassifier"

    def __init__(
        self,
        trees: Sequence[DecisionTreeRegressor],
        n_features: int,
        n_classes: int,
        base_score: float,
        learning_rate: float,
        transform_output: bool,
        tree_class_map: Any,
    ) -> None:
        super().__init__(trees, n_features, base_score, learning_rate)
        self.n_classes, self.transform_output = n_classes, transform_output
        self.tree_class_map = tree_class_map

    def _by_weights(self, x: Expression, dtype: DType) -> Expression:
        if self.n_classes == 2:
            score = super()._by_weights(x, dtype)
            return self._two_classes(ops.sigmoid(score) if self.transform_output else score, dtype)
        classes = [self.tree_class_map[k] for k in range(len(self.trees))]
        scores = self._sums(x, classes, self.n_classes)
        return ops.softmax(scores, 1, self.n_classes) if self.transform_output else scores


def _graph_of(
    trees: Sequence[DecisionTreeRegressor],
    columns: Sequence[int],
    width: int,
    base: float,
    rate: float,
) -> ModelProto:
    """Each tree adds to one column of the result."""
    try:
        from onnx import TensorProto, helper, numpy_helper
    except ImportError:
        raise BadValueError("trees need the onnx package: pip install 'tercet[onnx]'") from None

    nodes: list[tuple[Any, ...]] = []
    votes = []
    for number, (tree, column) in enumerate(zip(trees, columns, strict=True)):
        for node, children in enumerate(zip(tree.left, tree.right, strict=True)):
            if min(children) > 0:
                split = tree.split_indices[node], tree.split_conditions[node]
                nodes.append((number, node, "BRANCH_LT", *children, *split))
            else:
                nodes.append((number, node, "LEAF", 0, 0, 0, 0))
                votes.append((number, node, column, rate * tree.weights[node]))
    *structure, thresholds = zip(*nodes, strict=True)
    *targets, weights = zip(*votes, strict=True)
    names = ["treeids", "nodeids", "modes", "truenodeids", "falsenodeids", "featureids"]
    settings: dict[str, Any] = {f"nodes_{x}": y for x, y in zip(names, structure, strict=True)}
    settings |= {f"target_{x}": y for x, y in zip([*names[:2], "ids"], targets, strict=True)}
    floats = {"nodes_values": thresholds, "target_weights": weights, "base_values": [base] * width}
    for name, values in floats.items():
        settings[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(values, np.float64))
    forest = helper.make_node(
        "TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=width, **settings
    )
    x, y = (helper.make_tensor_value_info(name, TensorProto.DOUBLE, None) for name in "xy")
    # With fixed versions, the program's digest does not depend on the onnx package's.
    return helper.make_model(
        helper.make_graph([forest], "forest", [x], [y]),
        ir_version=8,
        opset_imports=[helper.make_opsetid("ai.onnx.ml", 3)],
    )
