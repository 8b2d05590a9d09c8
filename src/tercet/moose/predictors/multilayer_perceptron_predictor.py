"""Networks with one activation for all hidden layers, as scikit-learn trains them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.moose.computation.dtypes import DType
from tercet.moose.edsl.expressions import Expression
from tercet.moose.predictors.neural_network_predictor import Activation, NeuralNetwork

__all__ = ["Activation", "MLPClassifier", "MLPRegressor"]


class MLPPredictor(NeuralNetwork):
    def __init__(
        self, weights: Sequence[Any], biases: Sequence[Any], activation: Activation
    ) -> None:
        super().__init__(weights, biases, [activation] * len(weights))
        self.activation, self.activations[-1] = activation, self._last_activation()

    def _last_activation(self) -> Activation:
        return Activation.IDENTITY


class MLPRegressor(MLPPredictor):
    pass


class MLPClassifier(MLPPredictor):
    def _last_activation(self) -> Activation:
        return Activation.SIGMOID if np.shape(self.weights[-1])[-1] == 1 else Activation.SOFTMAX

    def _by_weights(self, x: Expression, dtype: DType) -> Expression:
        scores = super()._by_weights(x, dtype)
        is_binary = self.activations[-1] == Activation.SIGMOID
        return self._two_classes(scores, dtype) if is_binary else scores
