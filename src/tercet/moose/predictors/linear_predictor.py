"""Linear models. `coeffs` has a row for each target or class."""

import copy
import enum
from typing import Any

import numpy as np

from tercet.moose.computation.dtypes import DType
from tercet.moose.edsl import base as ops
from tercet.moose.edsl.expressions import Expression
from tercet.moose.errors import BadValueError
from tercet.moose.predictors.predictor import Predictor, by_graph
from tercet.moose.predictors.predictor_utils import DEFAULT_FIXED_DTYPE


class PostTransform(enum.Enum):
    NONE = 1
    SIGMOID = 2
    SOFTMAX = 3


class LinearPredictor(Predictor):
    def __init__(self, coeffs: Any, intercepts: Any = None) -> None:
        super().__init__()
        self.coeffs = np.atleast_2d(np.asarray(coeffs, np.float64))
        self.intercepts = None if intercepts is None else np.reshape(intercepts, (1, -1))
        if self.coeffs.ndim > 2:
            raise BadValueError(f"coeffs is a vector or a matrix, not of shape {self.coeffs.shape}")
        if self.intercepts is not None and self.intercepts.size != len(self.coeffs):
            raise BadValueError(f"{len(self.coeffs)} rows of coeffs need as many intercepts")

    def _by_weights(self, x: Expression, dtype: DType) -> Expression:
        return self._dense(
            x, self.coeffs.T, 0 if self.intercepts is None else self.intercepts, dtype
        )


class LinearRegressor(LinearPredictor):
    op_type = "LinearRegressor"


class LinearClassifier(LinearPredictor):
    op_type = "LinearClassifier"

    def __init__(
        self, coeffs: Any, intercepts: Any = None, post_transform: PostTransform | None = None
    ) -> None:
        super().__init__(coeffs, intercepts)
        if not isinstance(post_transform, PostTransform):
            raise BadValueError(f"post_transform is a PostTransform, not {post_transform!r}")
        self._transform = post_transform

    def predictor_fn(
        self, x: Expression, fixedpoint_dtype: DType = DEFAULT_FIXED_DTYPE
    ) -> Expression:
        if self._graph is None:
            return super()._by_weights(x, fixedpoint_dtype)
        model = copy.deepcopy(self._graph)
        node = next(node for node in model.graph.node if node.op_type == self.op_type)
        for attribute in node.attribute:
            if attribute.name == "post_transform":
                attribute.s = b"NONE"
        model.graph.output[-1].name = node.output[-1]
        return by_graph(x, model)

    def _by_weights(self, x: Expression, dtype: DType) -> Expression:
        scores, classes = super()._by_weights(x, dtype), len(self.coeffs)
        if self._transform == PostTransform.SOFTMAX:
            return ops.softmax(scores, 1, classes)
        if self._transform == PostTransform.NONE:
            return scores
        each = ops.sigmoid(scores)
        return each / ops.expand_dims(ops.sum(each, 1), 1) if classes > 2 else each
