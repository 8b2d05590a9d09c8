"""What linear models share: weights for standardised columns.

A coefficient of a column in the millions would keep few digits as a fixed-point number, so these
models hold weights for (x - centre) * factor instead. Any factor near 1 / spread will do, if the
same one is used throughout. It is held times `_UNIT`, so that a small one has digits too.
"""

from __future__ import annotations

import math
from typing import Any

from tercet.frontend.privacy import narrow, require
from tercet.ml.model import Model
from tercet.ml.samples import Samples

_UNIT = 2**12
UNRESOLVED = (
    "the fit rests on differences too small for the numbers' precision; multiply tiny columns by a "
    "power of ten, and replace one of two nearly equal columns by their difference"
)


class LinearModel(Model):
    """Its `Fit.scale` holds the factors."""

    def _scores(self, data: Any) -> tuple[Samples, Any]:
        samples, x = self._features(data)
        centre, factor, weights, intercepts = self._fitted
        return samples, scaled(x - centre, factor) @ weights.T + intercepts

    def _unscaled(self) -> tuple[Any, Any]:
        """The coefficients and intercepts for the columns as they were given."""
        centre, factor, weights, intercepts = self._fitted
        return scaled(weights, factor), intercepts - weights @ scaled(centre, factor)


def least_spread(samples: Samples, penalty: float) -> float:
    """A smaller one would magnify a column's rounding, or let its penalty outweigh its rows."""
    return max(2.0**-8, math.sqrt(penalty / samples.length))


def standardised(samples: Samples, offsets: Any, spread: Any) -> tuple[Any, Any]:
    """With hidden rows as 0, and the factor. A spread may be too large, but not too small."""
    factor = narrow(_UNIT / spread, 2**8 * _UNIT)
    require(factor > 2.0**-24, "a column varies by more than 6e10; divide it by a power of ten")
    return narrow(scaled(samples.only(offsets), factor), 1.1 * math.sqrt(samples.length)), factor


def scaled(values: Any, factor: Any) -> Any:
    return values * factor / _UNIT


def unscaled(values: Any, factor: Any) -> Any:
    return values * _UNIT / factor


def rounding_in(weights: Any, factor: Any) -> Any:
    """Of a weighted sum, in last places. A column is rounded before scaling, and after."""
    return abs(weights) @ (1 + factor / _UNIT)


def require_resolved(weights: Any, factor: Any) -> None:
    require(rounding_in(weights, factor) <= 2**18, UNRESOLVED)
