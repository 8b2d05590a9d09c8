"""Dense layers. Each matrix of weights has a row for each of its layer's inputs."""

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.moose.computation.dtypes import DType
from tercet.moose.edsl import base as ops
from tercet.moose.edsl.expressions import Expression
from tercet.moose.errors import BadValueError
from tercet.moose.predictors.predictor import Predictor


class Activation(enum.Enum):
    IDENTITY = 1
    SIGMOID = 2
    RELU = 3
    SOFTMAX = 4


class NeuralNetwork(Predictor):
    def __init__(
        self, weights: Sequence[Any], biases: Sequence[Any], activations: Sequence[Activation]
    ) -> None:
        super().__init__()
        self.weights, self.biases, self.activations = list(weights), list(biases), list(activations)
        if not len(self.weights) == len(self.biases) == len(self.activations) > 0:
            raise BadValueError("each layer needs its weights, its biases and its activation")
        if not all(isinstance(x, Activation) for x in self.activations):
            raise BadValueError("an activation is one such as Activation.RELU")

    def _by_weights(self, x: Expression, dtype: DType) -> Expression:
        for w, b, activation in zip(self.weights, self.biases, self.activations, strict=True):
            x = self._dense(x, w, b, dtype)
            match activation:
                case Activation.SIGMOID:
                    x = ops.sigmoid(x)
                case Activation.RELU:
                    x = ops.relu(x)
                case Activation.SOFTMAX:
                    x = ops.softmax(x, 1, np.shape(w)[-1])
        return x
