"""Arithmetic, logic and activations."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.frontend.functions import activations
from tercet.onnx.ops.registry import DTYPES, op
from tercet.onnx.values import (
    Value,
    is_float,
    is_joint,
    is_secret,
    limit_for,
    require_no_cut,
    scaled,
    secret_first,
    visible,
)

_UNARY: dict[str, Callable[[Value], Value]] = {
    "Abs": np.abs, "Atan": np.arctan, "Ceil": np.ceil, "Cos": np.cos, "Erf": activations.erf,
    "Exp": np.exp, "Floor": np.floor, "IsNaN": np.isnan, "Log": np.log, "Neg": np.negative,
    "Not": np.logical_not, "Relu": activations.relu, "Round": np.rint,
    "Sigmoid": activations.sigmoid, "Sign": np.sign, "Sin": np.sin, "Sqrt": np.sqrt,
    "Tanh": np.tanh,
    "Erfc": lambda x: 1 - activations.erf(x),  # It is not ONNX's, but Keras exports it.
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Mish": lambda x: x * np.tanh(-activations.log_sigmoid(-x)),
    "Softplus": lambda x: -activations.log_sigmoid(-x),
    "Reciprocal": lambda x: 1 / x,
    "Softsign": lambda x: x / (1 + abs(x)),
}  # fmt: skip
_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "And": np.logical_and, "Equal": np.equal, "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal, "Less": np.less, "LessOrEqual": np.less_equal,
    "Or": np.logical_or, "Sub": np.subtract, "Xor": np.logical_xor,
}  # fmt: skip


def _of_one(function: Callable[[Value], Value]) -> Callable[..., Value]:
    """The parameters name the op's operands, so a ufunc's own will not do."""
    return lambda x: function(x)


def _of_two(function: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    return lambda a, b: function(a, b)


for _name, _unary in _UNARY.items():
    op(_name)(_of_one(_unary))
for _name, _binary in _BINARY.items():
    op(_name)(_of_two(_binary))

op("Where")(lambda condition, x, y: np.where(condition, x, y))
op("Sum")(lambda *terms: functools.reduce(np.add, terms))
op("Mean")(lambda *terms: functools.reduce(np.add, terms) / len(terms))
op("Max")(lambda *terms: functools.reduce(functools.partial(_extreme, np.maximum), terms))
op("Min")(lambda *terms: functools.reduce(functools.partial(_extreme, np.minimum), terms))


def _extreme(choose: np.ufunc, a: Value, b: Value) -> Value:
    return choose(*limit_for(*secret_first(a, b)))


@op("Add")
def add(a: Value, b: Value) -> Value:
    a, b = secret_first(a, b)
    return a + visible(b, a)


@op("Mul")
def multiply(a: Value, b: Value) -> Value:
    return scaled(*secret_first(a, b))


@op("Div")
def divide(a: Value, b: Value) -> Value:
    if not is_float(a):
        return (a - _truncated_remainder(a, b)) // b
    if is_joint(a, b) and not is_secret(b):  # Whoever knows the divisor inverts it for nothing.
        return scaled(a, 1 / b.astype(np.float64))
    return a / b


def _truncated_remainder(a: Value, b: Value) -> Value:
    return np.sign(a) * (abs(a) % abs(b)) if is_joint(a, b) else np.fmod(a, b)


@op("Mod")
def modulo(a: Value, b: Value, *, fmod: int = 0) -> Value:
    return _truncated_remainder(a, b) if fmod else a % b


@op("Pow")
def power(x: Value, y: Value = None, *, exponent: float | None = None) -> Value:
    is_real = isinstance(exponent, float) and exponent < 1 if y is None else is_float(y)
    if is_real:
        require_no_cut(x, y)
    return (x ** (exponent if y is None else y)).astype(x.dtype, copy=False)


@op("Clip")
def clip(x: Value, min: Value = None, max: Value = None) -> Value:
    x = x if min is None else np.maximum(*limit_for(x, min))
    return x if max is None else np.minimum(*limit_for(x, max))


@op("Cast", only={"to": list(DTYPES)})
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    return x.astype(DTYPES[to], copy=False)


@op("CastLike", unread=["like"])
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return x.astype(like.dtype, copy=False)


@op("PRelu")
def parametric_relu(x: Value, slope: Value) -> Value:
    positive = activations.relu(x)
    return positive + (x - positive) * slope


@op("LeakyRelu")
def leaky_relu(x: Value, *, alpha: Any = 0.01) -> Value:
    return parametric_relu(x, alpha)


@op("Elu")
def elu(x: Value, *, alpha: Any = 1.0) -> Value:
    positive = activations.relu(x)
    return positive + alpha * np.expm1(np.minimum(x, 0))


@op("Selu")
def selu(x: Value, *, alpha: Any = 1.6732631921768188, gamma: Any = 1.0507010221481323) -> Value:
    return gamma * elu(x, alpha=alpha)


@op("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: Any = 0.2, beta: Any = 0.5) -> Value:
    return np.clip(alpha * x + beta, 0, 1)


@op("Swish")
def swish(x: Value, *, alpha: Any = 1.0) -> Value:
    return x * activations.sigmoid(alpha * x)


@op("Gelu", only={"approximate": ["none", "tanh"]})
def gelu(x: Value, *, approximate: str = "none") -> Value:
    if approximate == "none":
        return activations.gelu(x)
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
