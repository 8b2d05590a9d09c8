"""Linear and ridge regression, by the normal equations of the standardised columns.

Those square the condition, so they need twice the digits. They get them by scaling up: with a
diagonal near 2^24, the matrix has 24 more bits than the type's fraction. The standardised columns,
the weights and the projector are all held times `UNIT`, so that their own rounding stays well
below that of the inputs.
"""

import math
from typing import Any, Self

import numpy as np

from tercet.frontend.loops import fori_loop
from tercet.frontend.privacy import narrow, require
from tercet.ml.linear import (
    LEAST_SPREAD,
    UNIT,
    LinearModel,
    factor_for,
    least_spread,
    require_resolved,
    scaled,
)
from tercet.ml.metrics import r2_score
from tercet.ml.model import Fit, setting
from tercet.ml.samples import Samples

_DIAGONAL_BITS = 24
_CUTOFF = 2.0**-20  # A combination of standardised columns with less spread than this is dropped.
_ROUNDING = 2.0**-29  # What is dropped may vary by this much, in each column's own units,
_NOISE = 2.0**-35  # and by this much of their spread.
_SHARPENINGS = 12


class Ridge(LinearModel):
    """Minimises |y - X w - b|^2 + alpha |w|^2."""

    def __init__(self, alpha: float = 1.0, *, fit_intercept: bool = True) -> None:
        self.alpha, self.fit_intercept = setting("alpha", alpha, 0), fit_intercept

    def fit(self, X: Any, y: Any) -> Self:
        samples = Samples(X, y)
        x, y = samples.matrix(), samples.vector(1)
        (centre, spread), (middle, extent) = (self._centre_and_spread(samples, v) for v in (x, y))
        if self.alpha < samples.length * _CUTOFF**2:
            require(
                (spread == 0) | (spread >= _CUTOFF),
                "a column varies by less than 1e-6; multiply it by a power of ten, or drop it",
            )
        factor = factor_for(np.maximum(spread, least_spread(samples, self.alpha)))
        target_factor = factor_for(np.maximum(extent, UNIT))
        z, target = (
            narrow(samples.only(offsets) * times, 1.1 * UNIT * math.sqrt(samples.length))
            for offsets, times in ((x - centre, factor), (y - middle, target_factor))
        )
        weights, dropped = _solved(z, target, self.alpha, factor)
        require(
            (spread == 0) | (spread >= LEAST_SPREAD) | (np.diag(dropped) < 1),
            "some columns that vary by less than 0.004 are collinear, or nearly so; drop one, or "
            "multiply them by a power of ten",
        )
        require(
            samples.root_mean_square(z @ dropped)
            <= _NOISE * UNIT**2 + _ROUNDING * (factor @ abs(dropped)),
            "some columns are nearly collinear, but not exactly; drop one, or replace it by its "
            "difference from the others",
        )
        weights = _quotient(weights, target_factor)
        require_resolved(weights, factor, np.maximum(extent, LEAST_SPREAD))
        return self._remember(X, Fit(centre, factor, weights[None], np.reshape(middle, 1)))

    @property
    def coef_(self) -> Any:
        return self._unscaled()[0][0]

    @property
    def intercept_(self) -> Any:
        return self._unscaled()[1][0]

    def predict(self, X: Any) -> Any:
        samples, x = self._features(X)
        centre, factor, (weights,), (intercept,) = self._fitted
        # Large weights magnify the rounding of z, so what it loses gets a product of its own.
        z = (fine := (x - centre) * factor) / UNIT
        lost = narrow(fine - z * UNIT, UNIT)
        return samples.result(z @ weights + lost @ weights / UNIT + intercept)

    def score(self, X: Any, y: Any) -> Any:
        """R^2."""
        return r2_score(y, self.predict(X))

    def _centre_and_spread(self, samples: Samples, x: Any) -> tuple[Any, Any]:
        if self.fit_intercept:
            return samples.mean_and_spread(x)
        return np.zeros(x.shape[1:]), samples.root_mean_square(x)

    def _weight_rows(self) -> int:
        return 1


class LinearRegression(Ridge):
    """Ordinary least squares. Columns may be collinear."""

    def __init__(self, *, fit_intercept: bool = True) -> None:
        super().__init__(0, fit_intercept=fit_intercept)


def _solved(z: Any, target: Any, alpha: float, factor: Any) -> tuple[Any, Any]:
    """The weights, and the projector onto the combinations of columns that were dropped.

    For the equations A w = b and a small c, let P = (A + c)^-1 A and v = (A + c)^-1 b, so v = P w.
    Multiplying both by 3P - 2P^2 keeps that true, and takes each eigenvalue of P to 0 or 1. So v
    becomes w where A exceeds c, and 0 elsewhere, with no branch on the rank. In terms of Q = 1 - P,
    that factor is 1 + Q - 2Q^2.
    """
    length, width = z.shape
    lift = 2 ** max((_DIAGONAL_BITS - length.bit_length()) // 2, 0)
    lifted, diagonal, unit = z * (lift / UNIT), length * lift**2, np.eye(width) * UNIT
    root = narrow(scaled(math.sqrt(alpha) * lift, factor), 2 * math.sqrt(diagonal))
    matrix = narrow(lifted.T @ lifted + np.diag(root * root), 4 * diagonal)
    side = narrow(lifted.T @ target * lift, 2 * diagonal * UNIT)
    shift, largest = unit * (diagonal * _CUTOFF**2), 2 * UNIT / _CUTOFF
    start = np.linalg.solve(matrix + shift / UNIT, np.column_stack([shift, side]))

    def sharpen(_: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        weights, dropped = carry
        change = narrow(dropped - 2 * dropped @ dropped / UNIT, 2 * UNIT)
        return (
            narrow(weights + change @ weights / UNIT, largest),
            narrow(dropped - change @ (unit - dropped) / UNIT, 2 * UNIT),
        )

    first = narrow(start[:, -1], largest), narrow(start[:, :-1], 2 * UNIT)
    weights, dropped = fori_loop(0, _SHARPENINGS, sharpen, first)
    return weights, dropped


def _quotient(values: Any, divisor: Any) -> Any:
    """To the last place, for a divisor up to 1. A division alone keeps only the leading bits."""
    inverse = narrow(1 / divisor, 2**25)
    rough = values * inverse
    return rough + (values - rough * divisor) * inverse
