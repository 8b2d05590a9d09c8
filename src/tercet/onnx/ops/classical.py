"""The linear models and the preprocessing of the domain ai.onnx.ml."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.frontend.functions.activations import erf, sigmoid, softmax
from tercet.frontend.privacy import require
from tercet.onnx.ops.layers import divided_by_size, unit_length
from tercet.onnx.ops.layout import gather
from tercet.onnx.ops.registry import op
from tercet.onnx.values import Value, is_float, is_joint, is_secret, scaled


def _softmax_of_nonzero(scores: Value) -> Value:
    is_zero = abs(scores) <= 1e-7
    lowest = np.min(scores, 1, keepdims=True) - 40  # Its exponential is lost beside any other.
    return np.where(is_zero, 0, softmax(np.where(is_zero, lowest, scores), 1))


def _probit(p: Value) -> Value:
    """Winitzki's approximation of the inverse error function, and two steps of Newton's method."""
    log = np.log(4 * p * (1 - p))
    middle = 2 / (math.pi * 0.147) + log / 2
    square = np.sqrt(middle * middle - log / 0.147) - middle
    x = np.sign(p - 0.5) * np.sqrt(np.maximum(square, 0))
    for _ in range(2):
        x = x - (erf(x) - (2 * p - 1)) * (math.sqrt(math.pi) / 2) * np.exp(x * x)
    return x * math.sqrt(2)


TRANSFORMS: dict[str, Callable[[Value], Value]] = {
    "NONE": lambda scores: scores,
    "LOGISTIC": sigmoid,
    "SOFTMAX": softmax,
    "SOFTMAX_ZERO": _softmax_of_nonzero,
    "PROBIT": _probit,
}
_LABELS = ["classlabels_ints", "classlabels_int64s", "classlabels_strings"]
_STRAY_NAN = "a value may be NaN only where the model imputes that"


def as_rows(x: Value) -> Value:
    return np.atleast_2d(x if is_float(x) else x.astype(np.float32))


@op("LinearRegressor", only={"post_transform": list(TRANSFORMS)})
def linear_regressor(
    x: Value,
    *,
    coefficients: Value,
    intercepts: Any = 0,
    post_transform: str = "NONE",
    targets: int = 1,
) -> Value:
    return TRANSFORMS[post_transform](as_rows(x) @ coefficients.reshape(targets, -1).T + intercepts)


@op("LinearClassifier", only={"post_transform": list(TRANSFORMS)}, private=_LABELS, results=2)
def linear_classifier(
    x: Value,
    *,
    coefficients: Value,
    intercepts: Any = 0,
    classlabels_ints: Value = None,
    classlabels_strings: Value = None,
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> Value:
    labels = classlabels_strings if classlabels_ints is None else classlabels_ints
    rows = coefficients.size // x.shape[-1]
    scores = linear_regressor(x, coefficients=coefficients, intercepts=intercepts, targets=rows)
    if (rows, len(labels)) == (1, 2):
        scores = np.concatenate([-scores, scores], 1)
    elif rows != len(labels):
        raise ValueError(f"its coefficients do not fit {x.shape[-1]} features")
    return gather(labels, np.argmax(scores, 1)), TRANSFORMS[post_transform](scores)


@op("ZipMap", private=_LABELS)
def without_names(
    x: Value, *, classlabels_int64s: Value = None, classlabels_strings: Value = None
) -> Value:
    return x


@op("Scaler")
def scaler(x: Value, *, offset: Any = 0.0, scale: Any = 1.0) -> Value:
    return scaled(x - offset, scale)


@op("Normalizer", only={"norm": ["MAX", "L1", "L2"]})
def normaliser(x: Value, *, norm: str = "MAX") -> Value:
    if norm == "MAX":
        return divided_by_size(x, np.max(abs(x), -1, keepdims=True))
    return unit_length(x, p=int(norm[1]))


@op("Binarizer")
def binariser(x: Value, *, threshold: Any = 0.0) -> Value:
    return (x > threshold).astype(x.dtype)


@op("Imputer", private=["imputed_value_int64s", "replaced_value_int64"])
def imputer(
    x: Value,
    columns: Value = None,
    *,
    imputed_value_floats: Value = None,
    imputed_value_int64s: Value = None,
    replaced_value_float: Any = 0.0,
    replaced_value_int64: Any = 0,
) -> Value:
    """The `columns` are those of an `ArrayFeatureExtractor` before it, which could pass no NaN."""
    if not is_float(x):
        x = _picked(x, columns)
        return np.where(x == replaced_value_int64, imputed_value_int64s, x)
    x, is_nan = (_picked(part, columns) for part in _without_nan(x))
    replaced, means_nan = _without_nan(replaced_value_float)
    is_missing = np.where(means_nan, is_nan, x == replaced)
    require(means_nan | ~is_nan, _STRAY_NAN)
    return np.where(is_missing, imputed_value_floats, x)


@op("ArrayFeatureExtractor")
def features_at(x: Value, indices: Value) -> Value:
    if is_float(x) and not is_secret(x) and is_joint(x, indices):  # Other columns may have gaps.
        x, is_nan = _without_nan(x)
        gapped = np.any(is_nan.reshape(-1, x.shape[-1]), 0)
        require(~_picked(gapped, indices), _STRAY_NAN)
    return _picked(x, indices)


def _picked(x: Value, columns: Value) -> Value:
    return x if columns is None else np.atleast_2d(gather(x, columns.reshape(-1), axis=-1))


def _without_nan(x: Value) -> tuple[Value, Value]:
    """NaN cannot be shared, so each owner swaps its own for 0 and a flag."""
    is_nan = np.isnan(x)
    return np.where(is_nan, 0, x), is_nan


@op("OneHotEncoder", private=["cats_int64s"])
def one_hot(x: Value, *, cats_int64s: Value, zeros: int = 1) -> Value:
    matches = x.astype(np.int64)[..., None] == cats_int64s
    if not zeros:
        require(np.any(matches, -1), "each category must be one that the model knows")
    return matches.astype(np.float32)
