"""Linear and ridge regression, by the normal equations of the standardised columns.

Those square the condition, so they need twice the digits. They get them by scaling up: with a
diagonal near 2^24, the matrix has 24 more bits than the type's fraction.
"""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np

from tercet.frontend.loops import fori_loop
from tercet.frontend.privacy import narrow, require
from tercet.ml.linear import (
    LinearModel,
    least_spread,
    require_resolved,
    rounding_in,
    scaled,
    standardised,
    unscaled,
)
from tercet.ml.metrics import r2_score
from tercet.ml.model import Fit, setting
from tercet.ml.samples import Samples

_DIAGONAL_BITS = 24
_CUTOFF = 2.0**-20  # A combination of standardised columns with less spread than this is dropped.
_ROUNDING = 2.0**-27  # One with more than this, in each column's units, is more than rounding.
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
        spread = np.maximum(spread, least_spread(samples, self.alpha))
        extent = np.maximum(extent, least_spread(samples, 0))
        z, factor = standardised(samples, x - centre, spread)
        target, target_factor = standardised(samples, y - middle, extent)
        weights, dropped = _solved(z, target, self.alpha, factor)
        require(
            samples.root_mean_square(z @ dropped) <= _ROUNDING * (1 + rounding_in(dropped, factor)),
            "some columns are nearly collinear, but not exactly; drop one, or replace it by its "
            "difference from the others",
        )
        require_resolved(weights, factor)
        weights = unscaled(weights, target_factor)
        return self._remember(X, Fit(centre, factor, weights[None], np.reshape(middle, 1)))

    @property
    def coef_(self) -> Any:
        return self._unscaled()[0][0]

    @property
    def intercept_(self) -> Any:
        return self._unscaled()[1][0]

    def predict(self, X: Any) -> Any:
        samples, scores = self._scores(X)
        return samples.result(scores[:, 0])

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
    """The weights, and a combination of the columns from among those that were dropped.

    For the equations A w = b and a small c, let P = (A + c)^-1 A and v = (A + c)^-1 b, so v = P w.
    Multiplying both by 3P - 2P^2 keeps that true, and takes each eigenvalue of P to 0 or 1. So v
    becomes w where A exceeds c, and 0 elsewhere, with no branch on the rank.
    """
    length, width = z.shape
    gain = 4 ** max((_DIAGONAL_BITS - length.bit_length()) // 2, 0)
    lifted, identity = z * math.isqrt(gain), np.eye(width)
    root = narrow(scaled(math.sqrt(alpha * gain), factor), 2 * math.sqrt(length * gain))
    matrix = narrow(lifted.T @ lifted + np.diag(root * root), 4 * length * gain)
    sides = np.column_stack(
        [matrix, narrow(lifted.T @ (target * math.isqrt(gain)), 2 * length * gain)]
    )
    start = np.linalg.solve(matrix + identity * (length * gain * _CUTOFF**2), sides)

    def sharpen(_: Any, both: Any) -> Any:
        projector = narrow(both[:, :-1], 2)
        return narrow((3 * projector - 2 * projector @ projector) @ both, 2 / _CUTOFF)

    both = fori_loop(0, _SHARPENINGS, sharpen, narrow(start, 2 / _CUTOFF))
    # Roots of unlike sizes, so that no simple relation among the columns is orthogonal to them.
    probe = np.sqrt(np.arange(width) + 0.3) % 1 + np.sqrt(1 / (np.arange(width) + 1))
    return both[:, -1], narrow(probe - both[:, :-1] @ probe, 2 * width + 2)
