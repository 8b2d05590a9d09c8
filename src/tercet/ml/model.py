"""What all fitted models share: checked columns, and a state that is one matrix.

State, format 1: a row of centres, a row of scales, then the rows of weights. A last column holds
the fingerprint of the format and model, that of the column names, then each row's intercept.
"""

import json
import math
import numbers
import zlib
from typing import Any, NamedTuple, Self

import numpy as np

from tercet.frontend.privacy import require
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current
from tercet.ir.errors import TraceError
from tercet.ml.samples import Samples
from tercet.tables.columns import is_secret

_FORMAT = 1
_UNNAMED = 0


class Fit(NamedTuple):
    centre: Any
    scale: Any
    weights: Any  # A row for each score or cluster.
    intercepts: Any


class Model:
    _fit: Fit | None = None
    _names: Any = _UNNAMED
    _least_fractional = 30  # The bits for which the steps and their checks are made.

    @property
    def state_(self) -> Any:
        """All that was fitted, as one matrix to keep or reveal. `load` takes it back."""
        centre, scale, weights, intercepts = self._fitted
        last = np.hstack([self._fingerprint(), self._names, intercepts])
        return np.column_stack([np.vstack([centre, scale, weights]), last])

    def load(self, state: Any) -> Self:
        """Become the model whose `state_` this is. It must be of this class, with its classes."""
        state = state if isinstance(state, Tensor) else np.asarray(state, np.float64)
        message = (
            f"the state must be that of a {type(self).__name__} with the same settings; load it "
            "into a model like the one that was fitted"
        )
        if state.ndim != 2 or len(state) != 2 + self._weight_rows() or state.shape[1] < 2:
            raise TraceError(message)
        require(state[0, -1] == self._fingerprint(), message)
        self._fit = Fit(state[0, :-1], state[1, :-1], state[2:, :-1], state[2:, -1])
        self._names = state[1, -1]
        return self

    def _weight_rows(self) -> int:
        raise NotImplementedError

    def _meaning(self) -> Any:
        """The settings without which the state would be misread."""
        return None

    def _fingerprint(self) -> float:
        return _fingerprint([_FORMAT, type(self).__name__, self._meaning()])

    @property
    def _fitted(self) -> Fit:
        if self._fit is None:
            raise TraceError(f"this {type(self).__name__} is not fitted; call fit or load first")
        return self._fit

    def _remember(self, data: Any, fit: Fit) -> Self:
        placement = current().secure if any(map(is_secret, fit)) else None
        if placement and placement.dtype.fractional < self._least_fractional:
            raise TraceError(
                f"{type(self).__name__} needs {self._least_fractional} fractional bits to fit "
                f"secrets, which {placement.dtype} lacks; use the default type"
            )
        self._fit, self._names = fit, _names_of(data)
        return self

    def _features(self, data: Any) -> tuple[Samples, Any]:
        """They must have the columns of the fit. Hidden rows get harmless values."""
        samples, width = Samples(data), len(self._fitted.centre)
        if (x := samples.matrix()).shape[1] != width:
            raise TraceError(f"this model was fitted on {width} columns, not {x.shape[1]}")
        if (names := _names_of(data)) != _UNNAMED:
            require(
                (self._names == names) | (self._names == _UNNAMED),
                "give the model the columns that it was fitted on, in the same order",
            )
        return samples, samples.only(x, self._fitted.centre)


def setting(name: str, value: Any, least: float, *, whole: bool = False) -> Any:
    """A public number, checked."""
    if not isinstance(value, numbers.Integral if whole else numbers.Real) or not (
        least <= float(value) < math.inf
    ):
        kind = "whole number" if whole else "number"
        raise TraceError(f"{name} is a public {kind} of at least {least:g}, not {value!r}")
    return int(float(value)) if whole else float(value)


def _names_of(data: Any) -> float:
    return _fingerprint(list(map(str, data.columns))) if hasattr(data, "columns") else _UNNAMED


def _fingerprint(value: Any) -> float:
    """Not 0, and exact as a fixed-point number. It catches mistakes, and is no defence."""
    return (zlib.crc32(json.dumps(value).encode()) % (2**24 - 1) + 1) / 2**12
