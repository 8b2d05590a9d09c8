"""Models whose weights are constants of the program, and so are known to every party."""

from tercet.moose.predictors.linear_predictor import LinearClassifier, LinearRegressor
from tercet.moose.predictors.multilayer_perceptron_predictor import MLPClassifier, MLPRegressor
from tercet.moose.predictors.neural_network_predictor import NeuralNetwork
from tercet.moose.predictors.onnx_convert import from_onnx
from tercet.moose.predictors.tree_ensemble import TreeEnsembleClassifier, TreeEnsembleRegressor

__all__ = [
    "LinearClassifier",
    "LinearRegressor",
    "MLPClassifier",
    "MLPRegressor",
    "NeuralNetwork",
    "TreeEnsembleClassifier",
    "TreeEnsembleRegressor",
    "from_onnx",
]
