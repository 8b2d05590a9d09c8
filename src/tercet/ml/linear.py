"""What linear models share: weights for standardised columns.

A coefficient of a column in the millions would keep few digits as a fixed-point number, so these
models hold weights for (x - centre) * factor instead. Any factor near 1 / spread will do, if the
same one is used throughout. It is held times `UNIT`, so that a small one has digits too.
"""

import math
from typing import Any

from tercet.frontend.privacy import narrow, require
from tercet.ml.model import Model
from tercet.ml.samples import Samples

UNIT = 2**12
LEAST_SPREAD = 2.0**-8
UNRESOLVED = (
    "the fit rests on differences too small for the numbers' precision; multiply tiny columns by a "
    "power of ten, and replace one of two nearly equal columns by their difference"
)


class LinearModel(Model):
    """Its `Fit.scale` holds the factors."""

    def _unscaled(self) -> tuple[Any, Any]:
        """The coefficients and intercepts for the columns as they were given."""
        centre, factor, weights, intercepts = self._fitted
        return scaled(weights, factor), intercepts - weights @ scaled(centre, factor)


def least_spread(samples: Samples, penalty: float) -> float:
    """A smaller one would magnify a column's rounding, or let its penalty outweigh its rows."""
    return max(LEAST_SPREAD, math.sqrt(penalty / samples.length))


def factor_for(spread: Any) -> Any:
    """A spread may be too large, but not too small."""
    factor = narrow(UNIT / spread, UNIT / LEAST_SPREAD)
    require(factor > 2.0**-24, "a column varies by more than 6e10; divide it by a power of ten")
    return factor


def scaled(values: Any, factor: Any) -> Any:
    return values * factor / UNIT


def require_resolved(weights: Any, factor: Any, extent: Any = 1) -> None:
    """The rounding of the columns, before scaling and after, must be slight beside `extent`."""
    require(abs(weights) @ (1 + factor / UNIT) <= 2**18 * extent, UNRESOLVED)
