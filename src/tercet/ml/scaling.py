"""Columns brought to mean 0 and standard deviation 1."""

from typing import Any, Self

import numpy as np

from tercet.ml.model import Fit, Model
from tercet.ml.samples import Samples


class StandardScaler(Model):
    """A constant column has the scale 1."""

    _least_fractional = 12  # For its fingerprints.

    def __init__(self, *, with_mean: bool = True, with_std: bool = True) -> None:
        self.with_mean, self.with_std = with_mean, with_std

    def fit(self, X: Any, y: Any = None) -> Self:
        samples = Samples(X)
        mean, spread = samples.mean_and_spread(samples.matrix())
        centre = mean if self.with_mean else np.zeros(mean.shape)
        scale = np.where(spread > 0, spread, 1) if self.with_std else np.ones(mean.shape)
        return self._remember(X, Fit(centre, scale, np.stack([mean, spread]), np.zeros(2)))

    @property
    def mean_(self) -> Any:
        return self._fitted.weights[0]

    @property
    def var_(self) -> Any:
        return self._fitted.weights[1] ** 2

    @property
    def scale_(self) -> Any:
        return self._fitted.scale

    def transform(self, X: Any) -> Any:
        samples, x = self._features(X)
        z = (x - self._fitted.centre) / self._fitted.scale
        return samples.result(z, getattr(X, "columns", ()))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self.fit(X).transform(X)

    def inverse_transform(self, X: Any) -> Any:
        samples, z = self._features(X)
        x = z * self._fitted.scale + self._fitted.centre
        return samples.result(x, getattr(X, "columns", ()))

    def _weight_rows(self) -> int:
        return 2
