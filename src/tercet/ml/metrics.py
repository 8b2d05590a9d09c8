"""How good predictions are."""

from typing import Any

import numpy as np

from tercet.frontend.privacy import require
from tercet.ml.samples import Samples


def accuracy_score(y_true: Any, y_pred: Any) -> Any:
    """The share of the labels that are right."""
    samples = Samples(y_true, y_pred)
    return samples.mean(samples.vector(0) == samples.vector(1))


def mean_squared_error(y_true: Any, y_pred: Any) -> Any:
    samples = Samples(y_true, y_pred)
    return samples.mean((samples.vector(0) - samples.vector(1)) ** 2)


def r2_score(y_true: Any, y_pred: Any) -> Any:
    """The share of the variance that the predictions explain."""
    samples = Samples(y_true, y_pred)
    true, predicted = samples.vector(0), samples.vector(1)
    spread = samples.mean_and_spread(true)[1]
    require(spread > 0, "R^2 needs targets that vary; use mean_squared_error")
    return 1 - (samples.root_mean_square(true - predicted) / spread) ** 2


def roc_auc_score(y_true: Any, y_score: Any) -> Any:
    """The chance that a row labelled 1 outscores one labelled 0. A tie counts as half.

    That follows from the sum of the positive rows' ranks. A stable sort ranks ties in their order,
    so the ranks forwards and backwards add up to twice the mean rank of each tie.
    """
    samples = Samples(y_true, y_score)
    labels, scores = (samples.only(samples.vector(k)) for k in (0, 1))
    is_positive = labels == 1
    require(
        is_positive | (labels == 0),
        "the labels of roc_auc_score must be 0 and 1; for others, pass y == label",
    )
    positives = is_positive.sum()
    pairs = positives * (samples.count - positives)
    require(pairs > 0, "roc_auc_score needs rows of both classes")
    order = np.argsort(np.stack([scores, scores[::-1]]), stable=True)
    forwards, backwards = np.argsort(order, stable=True)
    doubled = forwards + backwards[::-1]
    if samples.kept is not None:  # Hidden rows have the score 0, and must not count in a rank.
        doubled = doubled - (samples.length - samples.count) * (1 * (scores > 0) + (scores >= 0))
    return (np.sum(doubled * is_positive) - positives * (positives - 1)) / (2 * pairs)
