"""What all predictors share. One that comes from ONNX runs its whole graph, as it was exported."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tercet.ir.errors import InputError
from tercet.moose import models
from tercet.moose.computation import placements
from tercet.moose.computation.dtypes import DType
from tercet.moose.computation.placements import Placement
from tercet.moose.computation.types import AesKeyType, AesTensorType
from tercet.moose.edsl import base as ops
from tercet.moose.edsl.expressions import Expression
from tercet.moose.edsl.tracer import AbstractComputation, Argument
from tercet.moose.errors import BadValueError
from tercet.moose.predictors.predictor_utils import DEFAULT_FIXED_DTYPE, DEFAULT_FLOAT_DTYPE

if TYPE_CHECKING:
    from onnx import ModelProto


class Predictor:
    """Call it within `with predictor.replicated`, on a fixed-point matrix of rows."""

    op_type: ClassVar[str] = ""  # The ONNX op that a graph of this kind must have.
    _graph: ModelProto | None = None

    def __init__(self) -> None:
        self.host_placements = tuple(map(placements.host_placement, ["alice", "bob", "carole"]))
        self.alice, self.bob, self.carole = self.host_placements
        self.replicated = placements.replicated_placement("replicated", self.host_placements)
        self.mirrored = placements.mirrored_placement("mirrored", self.host_placements)

    @classmethod
    def from_onnx(cls, model_proto: ModelProto) -> Self:
        from tercet.onnx import load

        if cls.op_type not in ("", *op_types(model_proto)):
            raise BadValueError(f"the graph has no {cls.op_type} node, so it is no {cls.__name__}")
        graph = copy.deepcopy(model_proto)
        for port in graph.graph.input[:1]:
            for rows in port.type.tensor_type.shape.dim[:1]:
                rows.Clear()  # Exporters fix the number of rows to that of their sample.
        try:
            load(graph)
        except InputError as error:
            raise BadValueError(error.reason) from None
        predictor = cls.__new__(cls)
        Predictor.__init__(predictor)
        predictor._graph = graph
        return predictor

    @classmethod
    def fixedpoint_constant(
        cls, x: Any, plc: Placement | None = None, dtype: DType = DEFAULT_FIXED_DTYPE
    ) -> Expression:
        return ops.constant(np.asarray(x, np.float64), dtype, placement=plc)

    @classmethod
    def handle_output(
        cls,
        prediction: Expression,
        prediction_handler: Placement,
        output_dtype: DType = DEFAULT_FLOAT_DTYPE,
    ) -> Expression:
        return ops.cast(prediction, output_dtype, prediction_handler)

    def __call__(self, x: Expression, fixedpoint_dtype: DType = DEFAULT_FIXED_DTYPE) -> Any:
        return self._scores(x, fixedpoint_dtype)

    def predictor_fn(
        self, x: Expression, fixedpoint_dtype: DType = DEFAULT_FIXED_DTYPE
    ) -> Expression:
        """Like a call, except that a linear classifier leaves out its post-transform."""
        return self._scores(x, fixedpoint_dtype)

    def _scores(self, x: Expression, dtype: DType) -> Expression:
        return self._by_weights(x, dtype) if self._graph is None else by_graph(x, self._graph)

    def _by_weights(self, x: Expression, dtype: DType) -> Expression:
        """Of a predictor that its constructor made."""
        raise NotImplementedError

    def _dense(self, x: Expression, weights: Any, biases: Any, dtype: DType) -> Expression:
        """`weights` has a row for each column of x."""
        w, b = (self.fixedpoint_constant(y, self.mirrored, dtype) for y in (weights, biases))
        return x @ w + b

    def _two_classes(self, second: Expression, dtype: DType) -> Expression:
        first = self.fixedpoint_constant(1, self.mirrored, dtype) - second
        return ops.concatenate([first, second], axis=1)


def by_graph(x: Expression, graph: ModelProto) -> Expression:
    return Expression("Model", [x], onnx=models.as_attribute(graph))


def op_types(model: Any) -> list[str]:
    if not hasattr(model, "graph"):
        raise BadValueError(f"expected a model from onnx.load, not {type(model).__name__}")
    return [node.op_type for node in model.graph.node]


def AesWrapper(inner_model_cls: type[Predictor]) -> type[Any]:
    """A subclass whose instances make a computation of alice's encrypted rows, for bob."""

    def make(self: Predictor, fixedpoint_dtype: DType = DEFAULT_FIXED_DTYPE) -> Any:
        def predict(aes_data: Expression, aes_key: Expression) -> Expression:
            with self.replicated:
                scores = self.predictor_fn(ops.decrypt(aes_key, aes_data), fixedpoint_dtype)
            return self.handle_output(scores, self.bob)

        predict.__annotations__ = {
            "aes_data": Argument(self.alice, vtype=AesTensorType(fixedpoint_dtype)),
            "aes_key": Argument(self.replicated, vtype=AesKeyType()),
        }
        return AbstractComputation(predict)

    return type(f"Aes{inner_model_cls.__name__}", (inner_model_cls,), {"__call__": make})
