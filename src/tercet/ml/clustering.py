"""k-means: scikit-learn's greedy k-means++ start, then Lloyd's steps."""

import math
from typing import Any, Self

import numpy as np

from tercet.frontend.loops import fori_loop, scan
from tercet.frontend.privacy import narrow, require
from tercet.ir.errors import TraceError
from tercet.ml.model import Fit, Model, setting
from tercet.ml.samples import Samples

_SPREAD = 2**8  # Of the widest column, once scaled. Squared distances then keep 16 more bits.
_STILL = 2.0**-24  # A squared shift below this may be rounding.


class KMeans(Model):
    """`init` is "k-means++", or a row for each first centre, which may be secret.

    All `max_iter` steps are taken, but the centres stay put once scikit-learn would have stopped.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: int = 0,
    ) -> None:
        self.n_clusters = setting("n_clusters", n_clusters, 1, whole=True)
        self.max_iter = setting("max_iter", max_iter, 1, whole=True)
        self.random_state = setting("random_state", random_state, 0, whole=True) % 2**32
        self.init, self.tol = init, setting("tol", tol, 0)
        if isinstance(init, str) and init != "k-means++":
            raise TraceError(f'init is "k-means++" or a matrix of centres, not {init!r}')

    def fit(self, X: Any, y: Any = None) -> Self:
        samples = Samples(X)
        x = samples.matrix()
        centre, spreads = samples.mean_and_spread(x)
        scale = np.maximum(spreads.max(), 2.0**-20)  # One for all columns, or distances change.
        bound = _SPREAD * (math.sqrt(len(x)) + 1)
        z = narrow(samples.only(x - centre) * _SPREAD / scale, bound)
        enough = self.tol * np.mean((spreads * _SPREAD / scale) ** 2) + _STILL

        def step(_: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            centres, is_done = carry
            members = samples.only(_nearest(z, centres)[:, None] == np.arange(len(centres)), False)
            counts = members.sum(axis=0)[:, None]
            require(
                is_done | (counts > 0),
                "no cluster may become empty; lower n_clusters, or change init or random_state",
            )
            moved = np.where(is_done, centres, members.T @ z / np.maximum(counts, 1))
            return narrow(moved, bound), is_done | (np.sum((moved - centres) ** 2) <= enough)

        if isinstance(self.init, str):
            start = self._spread_out(samples, z, bound)
        elif (start := Samples(self.init).matrix()).shape == (self.n_clusters, x.shape[1]):
            start = (start - centre) * _SPREAD / scale
        else:
            raise TraceError(f"init must have the shape {self.n_clusters, x.shape[1]}")
        centres, is_done = fori_loop(0, self.max_iter, step, (narrow(start, 2**24), False))
        require(
            is_done, f"KMeans must converge in max_iter={self.max_iter} steps; raise it, or tol"
        )
        self.labels_ = samples.result(_nearest(z, centres))
        scales = np.broadcast_to(scale, centre.shape)
        self._remember(X, Fit(centre, scales, centres, np.zeros(len(centres))))
        self.inertia_ = -self.score(X)
        return self

    @property
    def cluster_centers_(self) -> Any:
        return self._fitted.weights * self._fitted.scale / _SPREAD + self._fitted.centre

    def predict(self, X: Any) -> Any:
        samples, x = self._features(X)
        return samples.result(self._labels(x))

    def fit_predict(self, X: Any, y: Any = None) -> Any:
        return self.fit(X).labels_

    def score(self, X: Any, y: Any = None) -> Any:
        """Minus the sum of squared distances from the nearest centres."""
        samples, x = self._features(X)
        members = self._labels(x)[:, None] == np.arange(self.n_clusters)
        offsets = samples.only(x - members @ self.cluster_centers_).ravel()
        return -(offsets @ offsets)

    def _labels(self, x: Any) -> Any:
        centre, scale, centres, _ = self._fitted
        return _nearest((x - centre) * _SPREAD / scale, centres)

    def _spread_out(self, samples: Samples, z: Any, bound: float) -> Any:
        """The random numbers are public and scikit-learn's; the rows that they pick stay secret."""
        random, count = np.random.RandomState(self.random_state), self.n_clusters
        squares, farthest = np.vecdot(z, z), 4 * z.shape[1] * bound**2

        def drawn(weights: Any, levels: Any) -> tuple[Any, Any]:
            """Rows, picked in proportion to their weights, and the squared distances from each."""
            totals = np.cumsum(weights)
            reached = totals >= (levels * totals[-1])[:, None]
            is_first = np.hstack([reached[:, :1], reached[:, 1:] ^ reached[:, :-1]])
            rows = narrow(is_first @ z, bound)
            distances = squares - 2 * rows @ z.T + np.vecdot(rows, rows)[:, None]
            return rows, narrow(samples.only(np.maximum(distances, 0).T).T, farthest)

        def add_centre(closest: Any, levels: Any) -> tuple[Any, Any]:
            rows, distances = drawn(closest, levels)
            distances = np.minimum(distances, closest)
            is_best = np.argmin(distances.sum(axis=1)) == np.arange(len(rows))
            return narrow(is_best @ distances, farthest), is_best @ rows

        first, distances = drawn(samples.only(np.ones(len(z))), random.random_sample(1))
        levels = random.random_sample((count - 1, 2 + int(math.log(count))))
        return np.vstack([first, scan(add_centre, distances[0], levels)[1]])

    def _weight_rows(self) -> int:
        return int(self.n_clusters)


def _nearest(z: Any, centres: Any) -> Any:
    """A row's own square is the same for every centre, so it is left out."""
    return np.argmin(np.vecdot(centres, centres) - 2 * z @ centres.T, axis=1)
