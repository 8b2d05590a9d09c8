"""Pick the class that Moose gives an exported model. It has no say in how the graph runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tercet.moose.errors import BadValueError
from tercet.moose.predictors.linear_predictor import LinearClassifier, LinearRegressor
from tercet.moose.predictors.multilayer_perceptron_predictor import MLPClassifier, MLPRegressor
from tercet.moose.predictors.neural_network_predictor import NeuralNetwork
from tercet.moose.predictors.predictor import Predictor, op_types
from tercet.moose.predictors.tree_ensemble import TreeEnsembleClassifier, TreeEnsembleRegressor

if TYPE_CHECKING:
    from onnx import ModelProto

_BY_OP: dict[str, type[Predictor]] = {
    x.op_type: x
    for x in (LinearRegressor, LinearClassifier, TreeEnsembleRegressor, TreeEnsembleClassifier)
}


def from_onnx(model_proto: ModelProto) -> Predictor:
    ops = op_types(model_proto)
    if model_proto.producer_name in ("pytorch", "tf2onnx"):
        return NeuralNetwork.from_onnx(model_proto)
    if len(known := [_BY_OP[op] for op in ops if op in _BY_OP]) == 1:
        return known[0].from_onnx(model_proto)
    if any("coefficient" in tensor.name for tensor in model_proto.graph.initializer):
        return (MLPClassifier if "ZipMap" in ops else MLPRegressor).from_onnx(model_proto)
    raise BadValueError(
        "the graph is not one linear model, tree ensemble or network; "
        "NeuralNetwork.from_onnx takes any graph that tercet.onnx supports"
    )
