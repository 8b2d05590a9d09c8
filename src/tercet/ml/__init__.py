"""Models and metrics with scikit-learn's names, for secrets, a host's values and plain arrays."""

from tercet.ml.clustering import KMeans
from tercet.ml.least_squares import LinearRegression, Ridge
from tercet.ml.logistic import LogisticRegression
from tercet.ml.metrics import accuracy_score, mean_squared_error, r2_score, roc_auc_score
from tercet.ml.scaling import StandardScaler

__all__ = [
    "KMeans",
    "LinearRegression",
    "LogisticRegression",
    "Ridge",
    "StandardScaler",
    "accuracy_score",
    "mean_squared_error",
    "r2_score",
    "roc_auc_score",
]
