"""Logistic regression by Newton's method, with a line search of fixed length.

The first class has the score 0, and each other class has a row of weights. So two classes need no
code of their own, and the Hessian of several is not singular.

On separable data the optimum balances a tiny penalty against tiny residuals. So probabilities are
held times `_GAIN`, straight from their logarithms, and no small one is found as 1 - p.
"""

import itertools
import math
import numbers
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tercet.frontend.functions.activations import log_sigmoid, log_softmax, sigmoid, softmax
from tercet.frontend.loops import fori_loop
from tercet.frontend.privacy import narrow, require
from tercet.ir.errors import TraceError
from tercet.ml.linear import (
    UNRESOLVED,
    LinearModel,
    factor_for,
    least_spread,
    require_resolved,
    scaled,
)
from tercet.ml.metrics import accuracy_score
from tercet.ml.model import Fit, setting
from tercet.ml.samples import Samples

_GAIN = 2**16
_LOG_GAIN = 11.090354888959125
_LENGTHS = np.array([0.25, 1, 2, 4])  # Of a step, against Newton's.
_FLAT = 2.0**-20  # A slope below this may be rounding.
_LONGEST = 2**20  # Of one of Newton's steps.
_LARGEST = 2**26  # Of a weight, and of a score in the fit.
_FARTHEST = 2**31  # Of any other score. Sorting and comparing cost by the bit.


class LogisticRegression(LinearModel):
    """Minimises the log loss, plus alpha |w|^2 / 2. With several classes it is multinomial.

    `C` is another way to give alpha, as 1 / C; without either it is 1.
    `classes` are the labels, or their number if they count from 0. All `max_iter` steps are taken,
    and the last may move no score by more than `tol` (1 + |score|).
    """

    def __init__(
        self,
        *,
        alpha: float | None = None,
        C: float | None = None,
        classes: int | Sequence[float] = 2,
        fit_intercept: bool = True,
        max_iter: int = 20,
        tol: float = 1e-4,
    ) -> None:
        if C is not None:
            if alpha is not None:
                raise TraceError("give alpha or C, which is 1 / alpha, but not both")
            alpha = 0 if math.inf == C else 1 / setting("C", C, 1e-12)
        self.alpha = 1.0 if alpha is None else setting("alpha", alpha, 0)
        self.fit_intercept = fit_intercept
        self.max_iter = setting("max_iter", max_iter, 1, whole=True)
        self.tol, self.classes_ = setting("tol", tol, 0), _labels(classes)

    def fit(self, X: Any, y: Any) -> Self:
        samples = Samples(X, y)
        x, is_class = samples.matrix(), self._encoded(samples)
        # The intercept makes up for a rough centre, so these need not be exact.
        centre = samples.mean(x) if self.fit_intercept else np.zeros(x.shape[1])
        offsets = samples.only(x - centre)
        squares = np.vecdot(offsets.T, offsets.T)
        spread = np.sqrt(samples.per_row(squares) + least_spread(samples, self.alpha) ** 2)
        factor = factor_for(spread)
        z = narrow(scaled(offsets, factor), 1.1 * math.sqrt(len(x)))
        roots = narrow(scaled(math.sqrt(_GAIN * self.alpha), factor), 2 * math.sqrt(_GAIN * len(x)))
        if self.fit_intercept:
            z, roots = np.column_stack([z, samples.only(np.ones(len(x)))]), np.append(roots, 0)
        weights, last_step = _Problem(z, is_class, roots).minimum(self.max_iter)
        moves, scores = abs(z @ np.stack([last_step.T, weights.T]))
        require(
            moves <= self.tol * (1 + scores),
            f"LogisticRegression must converge in max_iter={self.max_iter} steps; raise max_iter, "
            "or, if the classes are separable or columns nearly collinear, raise alpha or "
            "standardise the columns",
        )
        intercepts = weights[:, -1] if self.fit_intercept else np.zeros(len(weights))
        require_resolved(weights := weights[:, : x.shape[1]], factor)
        return self._remember(X, Fit(centre, factor, weights, intercepts))

    @property
    def coef_(self) -> Any:
        return _symmetric(self._unscaled()[0].T).T

    @property
    def intercept_(self) -> Any:
        return _symmetric(self._unscaled()[1])

    def decision_function(self, X: Any) -> Any:
        samples, scores = self._scores(X)
        scores = scores[:, 0] if len(self.classes_) == 2 else _symmetric(scores)
        return samples.result(scores, map(str, self.classes_))

    def predict_proba(self, X: Any) -> Any:
        samples, scores = self._scores(X)
        if len(self.classes_) == 2:
            chances = np.hstack([1 - (second := sigmoid(scores)), second])
        else:
            chances = softmax(_with_first(scores))
        return samples.result(chances, map(str, self.classes_))

    def predict(self, X: Any) -> Any:
        samples, scores = self._scores(X)
        best = np.argmax(_with_first(scores), axis=1)
        return samples.result((best[:, None] == np.arange(len(self.classes_))) @ self.classes_)

    def score(self, X: Any, y: Any) -> Any:
        return accuracy_score(y, self.predict(X))

    def _scores(self, data: Any) -> tuple[Samples, Any]:
        samples, x = self._features(data)
        centre, factor, weights, intercepts = self._fitted
        return samples, narrow(scaled(x - centre, factor) @ weights.T + intercepts, _FARTHEST)

    def _encoded(self, samples: Samples) -> Any:
        """For each row, a flag for each class."""
        is_class = samples.only(samples.vector(1)[:, None] == self.classes_, False)
        listed = ", ".join(f"{label:g}" for label in self.classes_)
        advice = "name the labels that occur, as in LogisticRegression(classes=[1, 2, 3])"
        require(
            samples.only(is_class.any(axis=1), True),
            f"each label must be one of {listed}; {advice}",
        )
        require(is_class.any(axis=0), f"each of the classes {listed} must have a row; {advice}")
        return is_class

    def _weight_rows(self) -> int:
        return len(self.classes_) - 1

    def _meaning(self) -> Any:
        return self.classes_.astype(float).tolist()


class _Problem:
    """The loss times `_GAIN`. The squares of `roots` are the penalties of the columns' weights."""

    def __init__(self, z: Any, is_class: Any, roots: Any) -> None:
        self.z, self.is_class, self.roots = z, is_class, roots
        self.classes = classes = is_class.shape[1]
        # scikit-learn penalises the weights of several classes about their mean.
        self.coupling = np.eye(classes - 1) - (1 / classes if classes > 2 else 0)

    def minimum(self, steps: int) -> tuple[Any, Any]:
        """The weights, and the last of Newton's steps."""
        zeros = np.zeros((self.classes - 1, self.z.shape[1]))
        chances = np.full(self.is_class.shape, _GAIN / self.classes)
        weights, direction, _ = fori_loop(0, steps, self._improved, (zeros, zeros, chances))
        return weights, direction

    def _improved(self, _: Any, carry: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        weights, _, chances = carry
        gradient = self._residuals(chances).T @ self.z + self._pull(weights)
        direction = -np.linalg.solve(self._hessian(chances), gradient.ravel())
        require(np.vdot(direction, direction) <= _LONGEST**2, UNRESOLVED)
        direction = narrow(direction.reshape(weights.shape), _LONGEST)

        scores, change = (narrow(self.z @ x.T, _LARGEST) for x in (weights, direction))
        lengths = _LENGTHS[:, None, None]
        trials, outcomes = weights + lengths * direction, _chances(scores + lengths * change)
        slopes = self._residuals(outcomes).reshape(len(lengths), -1) @ change.ravel()
        slopes = slopes + self._pull(trials).reshape(len(lengths), -1) @ direction.ravel()
        # The loss is convex, so it falls as far as its slope is negative. Newton's own step ends
        # near a slope of 0, on either side, and is taken unless it clearly overshoots.
        start = np.vdot(gradient, direction)
        allowed = slopes <= np.where(_LENGTHS == 1, _FLAT - start / 4, -_FLAT)
        weights, chances = trials[0], outcomes[0]
        for k in range(1, len(lengths)):
            weights = np.where(allowed[k], trials[k], weights)
            chances = np.where(allowed[k], outcomes[k], chances)
        return narrow(weights, _LARGEST), direction, narrow(chances, 2 * _GAIN)

    def _residuals(self, chances: Any) -> Any:
        """p - y for all classes but the first. That of the true class is minus all the others."""
        wrong = chances * ~self.is_class
        return wrong[..., 1:] - self.is_class[:, 1:] * wrong.sum(axis=-1, keepdims=True)

    def _pull(self, weights: Any) -> Any:
        """The gradient of the penalty. A root keeps digits where its square would lose them."""
        return self.coupling @ (weights * self.roots) * self.roots

    def _hessian(self, chances: Any) -> Any:
        """A sum over pairs of classes, of terms that are never negative, so nothing cancels."""
        (length, width), others = self.z.shape, self.classes - 1
        first, second = np.array(list(itertools.combinations(range(self.classes), 2))).T
        curvatures = narrow(chances[:, first] * chances[:, second] / _GAIN, _GAIN)
        weighted = (curvatures[:, :, None] * self.z[:, None, :]).reshape(length, -1)
        grams = (weighted.T @ self.z).reshape(len(first), -1)
        units = np.eye(self.classes, dtype=int)[:, 1:]
        signs = units[first] - units[second]
        blocks = np.einsum("pa,pb->abp", signs, signs) @ grams
        blocks = blocks.reshape(others, others, width, width)
        blocks = blocks + self.coupling[:, :, None, None] * np.diag(self.roots * self.roots)
        hessian = blocks.transpose(0, 2, 1, 3).reshape(others * width, -1)
        hessian = narrow(hessian, 8 * _GAIN * length)
        # Damping keeps collinear columns solvable. It slows the steps, but does not move their end.
        return hessian + np.diag(np.diag(hessian) * 2.0**-40 + 2.0**-22)


def _chances(scores: Any) -> Any:
    """Of all classes, times `_GAIN`."""
    if scores.shape[-1] == 1:  # The same as below, in a third of the rounds.
        second = log_sigmoid(scores)
        logarithms = np.concatenate([second - scores, second], axis=-1)
    else:
        logarithms = log_softmax(_with_first(scores))
    return narrow(np.exp(logarithms + _LOG_GAIN), 2 * _GAIN)


def _with_first(scores: Any) -> Any:
    return np.concatenate([np.zeros((*scores.shape[:-1], 1)), scores], axis=-1)


def _symmetric(values: Any) -> Any:
    """As scikit-learn has them: one for two classes, or else one for each class, with sum 0."""
    if values.shape[-1] == 1:
        return values
    values = _with_first(values)
    return values - values.mean(axis=-1, keepdims=True)


def _labels(classes: Any) -> Any:
    labels = (
        np.arange(int(classes)) if isinstance(classes, numbers.Integral) else np.asarray(classes)
    )
    if labels.ndim != 1 or labels.dtype.kind not in "biuf" or len(np.unique(labels)) < 2:
        raise TraceError(f"classes is a count of 2 or more, or a list of numbers, not {classes!r}")
    return np.unique(labels)
