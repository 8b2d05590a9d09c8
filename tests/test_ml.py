"""`tercet.ml` against scikit-learn: on plain arrays, at a host, on secrets and on tables."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster, datasets, linear_model, metrics, preprocessing
from sklearn.pipeline import make_pipeline

import tercet as tc
from support import HOSTS, alice, bob, computation_of, run_proved, run_unprobed
from tercet import ml

close = functools.partial(np.testing.assert_allclose, rtol=0, atol=1e-3)
mpc = tc.replicated(*HOSTS)
IRIS, WINE = datasets.load_iris(return_X_y=True), datasets.load_wine(return_X_y=True)
CANCER = datasets.load_breast_cancer(return_X_y=True)
DIABETES = datasets.load_diabetes(return_X_y=True, scaled=False)


def made_up(classes, rows=178, columns=13):
    """In the shape of the wine data, so that one compile serves all."""
    random = np.random.default_rng(classes)
    z = random.normal(size=(rows, columns))
    scores = z @ random.normal(size=(columns, classes))
    noisy = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    dependent = np.column_stack([z[:, 3:], z[:, 3] + z[:, 4], z[:, 5], np.full(rows, 7.1)])
    return {
        "badly scaled": (z * np.logspace(-4, 5, columns) + 1000, noisy),
        "collinear": (dependent * 1000, noisy),
        "separable": (z * 100, scores.argmax(axis=1)),
        "heavy tails": (np.exp(3 * z), noisy),
    }


def labelled(cases):
    return pytest.mark.parametrize(("x", "y"), cases.values(), ids=list(cases))


def converged_chances(x, y, rows, **settings):
    """Centring changes no prediction, and keeps scikit-learn's own Hessian solvable."""
    model = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-11, **settings)
    return model.fit(x - x.mean(axis=0), y).predict_proba(rows - x.mean(axis=0))


def with_midpoints(x):
    """Those lie nearer to the boundary than the rows of separable classes do."""
    return np.vstack([x, (x + x[::-1]) / 2])


def on_secrets(function, *inputs):
    return run_proved(function, *inputs, tuned=False, owners=HOSTS)


CLASSIFIED = {
    "cancer": CANCER,
    "wine": WINE,
    "iris": IRIS,
    **{f"{name}, {k}": case for k in (2, 3) for name, case in made_up(k).items()},
    "100,000 rows": made_up(2, 100_000, 6)["collinear"],
}


@labelled(CLASSIFIED)
def test_logistic_regression_on_plain_arrays(x, y):
    model, rows = ml.LogisticRegression(classes=y.max() + 1).fit(x, y), with_midpoints(x)
    close(model.predict_proba(rows), converged_chances(x, y, rows))


@computation_of
def secret_chances(x, y, rows):
    return ml.LogisticRegression(classes=3).fit(x, y).predict_proba(rows)


@labelled({"wine": WINE, **made_up(3)})
def test_logistic_regression_on_secrets(x, y):
    rows = with_midpoints(x)
    close(secret_chances(x, y, rows), converged_chances(x, y, rows))


def test_a_secret_fit_refuses_what_it_cannot_do():
    x, y = WINE
    for labels, message in (y + (np.arange(len(y)) == 170), "each label"), (y % 2, "have a row"):
        with pytest.raises(tc.RangeError, match=message):
            secret_chances(x, labels, with_midpoints(x))
    x, y = made_up(3)["badly scaled"]
    x = np.column_stack([x[:, :-1], x[:, -1] * 40])
    x[:, 0] = x[:, -1] + y  # All that tells the classes apart is a difference of 1 in millions.
    with pytest.raises(tc.RangeError, match=r"must converge|differences too small"):
        secret_chances(x, y, with_midpoints(x))


@pytest.mark.parametrize("labels", [[-1, 4], [2, 3, 7]])
@pytest.mark.parametrize("settings", [{}, {"C": 0.01, "fit_intercept": False}])
def test_the_attributes_of_a_logistic_regression(labels, settings):
    x, y = IRIS[0], np.take(labels, IRIS[1] % len(labels))
    ours = ml.LogisticRegression(classes=labels[::-1], **settings).fit(x, y)
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-12, **settings).fit(x, y)
    for name in "coef_", "intercept_", "classes_":
        close(getattr(ours, name), getattr(theirs, name), strict=True)
    for name in "predict", "predict_proba", "decision_function":
        close(getattr(ours, name)(x), getattr(theirs, name)(x), strict=True)
    assert ours.score(x, y) == pytest.approx(theirs.score(x, y))


@pytest.mark.parametrize(("alpha", "inverse"), [(50, 0.02), (0, np.inf)])
def test_a_penalty_is_given_in_one_of_two_ways(alpha, inverse):
    x, y = IRIS[0], IRIS[1] == 1
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-12, C=inverse).fit(x, y)
    close(ml.LogisticRegression(alpha=alpha).fit(x, y).coef_, theirs.coef_)
    with pytest.raises(tc.TraceError, match="not both"):
        ml.LogisticRegression(alpha=alpha, C=inverse)


REGRESSED = {
    "diabetes": DIABETES,
    **{name: (x, y * 10.0) for name, (x, y) in made_up(3).items() if name != "separable"},
    "one column for each category": (np.eye(3)[IRIS[1]], IRIS[0][:, 0]),
}


def regression(alpha):
    if alpha:
        return ml.Ridge(), linear_model.Ridge(solver="svd")
    scaler = preprocessing.StandardScaler()  # Unscaled, its cut-off for the rank drops columns.
    return ml.LinearRegression(), make_pipeline(scaler, linear_model.LinearRegression())


@pytest.mark.parametrize("alpha", [0, 1])
@labelled(REGRESSED)
def test_least_squares(x, y, alpha):
    ours, theirs = regression(alpha)
    expected = theirs.fit(x, y).predict(x)
    close(ours.fit(x, y).predict(x), expected, strict=True)
    assert ours.score(x, y) == pytest.approx(theirs.score(x, y))


@pytest.mark.parametrize("name", ["collinear", "badly scaled"])
def test_least_squares_on_secrets(name):
    (x, y), (ours, theirs) = REGRESSED[name], regression(0)
    close(on_secrets(lambda x, y: ours.fit(x, y).predict(x), x, y), theirs.fit(x, y).predict(x))


def test_a_secret_ridge_with_a_large_target_keeps_its_last_places():
    x, y = DIABETES[0][:60, 2:4].round(), DIABETES[1][:60] * 4e3
    found = run_unprobed(computation_of(lambda x, y: ml.Ridge().fit(x, y).predict(x)), x, y)
    theirs = linear_model.Ridge().fit(x, y)
    close(found, theirs.predict(x), atol=1e-9 * abs(theirs.coef_).sum() + 1e-10 * y.std())


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_coefficients_of_a_ridge(fit_intercept):
    ours, theirs = (
        kind(30, fit_intercept=fit_intercept).fit(*DIABETES)
        for kind in (ml.Ridge, linear_model.Ridge)
    )
    close(ours.coef_, theirs.coef_, atol=1e-7, strict=True)
    close(ours.intercept_, theirs.intercept_, atol=1e-7)


@pytest.mark.parametrize("x", [IRIS[0], WINE[0], CANCER[0], DIABETES[0]], ids=np.shape)
@pytest.mark.parametrize("count", [1, 3, 8])
def test_clusters_from_the_same_start(x, count):
    for start in {"random_state": count}, {"init": x[:: len(x) // count][:count] * 1.001}:
        ours, theirs = (kind(count, **start).fit(x) for kind in (ml.KMeans, cluster.KMeans))
        np.testing.assert_array_equal(ours.labels_, theirs.labels_)
        np.testing.assert_array_equal(ours.predict(x * 1.1), theirs.predict(x * 1.1))
        close(ours.cluster_centers_, theirs.cluster_centers_)
        assert ours.inertia_ == pytest.approx(theirs.inertia_)


def test_clusters_of_secrets():
    def clusters(x):
        model = ml.KMeans(3, max_iter=12, random_state=1).fit(x)
        return model.labels_, model.cluster_centers_

    labels, centres = on_secrets(clusters, WINE[0])
    theirs = cluster.KMeans(3, random_state=1).fit(WINE[0])
    np.testing.assert_array_equal(labels, theirs.labels_)
    close(centres, theirs.cluster_centers_)


@pytest.mark.parametrize("settings", [{}, {"with_mean": False}, {"with_std": False}])
def test_the_scaler(settings):
    x = np.column_stack([WINE[0][:40], np.full(40, 0.1)])

    def results(scaler, x):
        z = scaler.fit_transform(x)
        return z, scaler.inverse_transform(z), scaler.mean_

    expected = results(preprocessing.StandardScaler(**settings), x)
    compute = functools.partial(results, ml.StandardScaler(**settings))
    for found in compute(x), on_secrets(lambda x: compute(x), x):
        for a, b in zip(found, expected, strict=True):
            close(a, b, atol=1e-5)


def test_metrics_with_ties():
    y, scores = CANCER[1][:100], -CANCER[0][:100, 0].round()

    def results(library, y, scores):
        return [
            library.roc_auc_score(y, scores),
            library.roc_auc_score(y, scores * 0),
            library.accuracy_score(y, scores > -14),
            library.mean_squared_error(y, scores),
            library.r2_score(scores, scores + y),
        ]

    expected = results(metrics, y, scores)
    close(results(ml, y, scores), expected, atol=1e-12)
    close(on_secrets(lambda y, scores: results(ml, y, scores), y, scores), expected, atol=1e-6)


def test_a_host_fits_its_own_values_with_no_message():
    @tc.computation(on=mpc, inputs={"x": alice, "y": alice})
    def alone(x, y):
        return (
            ml.LogisticRegression(classes=3).fit(x, y).predict_proba(x),
            ml.Ridge().fit(x, y).predict(x),
            ml.KMeans(3, max_iter=20).fit_predict(x),
        )

    x, y = IRIS
    chances, values, labels = run_unprobed(alone, x, y)
    close(chances, converged_chances(x, y, x))
    close(values, linear_model.Ridge().fit(x, y).predict(x))
    np.testing.assert_array_equal(labels, cluster.KMeans(3, random_state=0).fit_predict(x))
    assert alone.explain(x, y).bytes == 0
    with pytest.raises(tc.RangeError, match="each label must be one of 0, 1, 2"):
        run_unprobed(alone, x, y + 1)


def test_only_the_rows_that_pass_a_secret_filter_count():
    @tc.computation(on=mpc, inputs={"table": alice, "chosen": bob})
    def filtered(table, chosen):
        table = table.filter(chosen)
        x, y = table.drop("y"), table["y"]
        values = ml.Ridge().fit(x, y).predict(x)
        results = (
            values,
            ml.StandardScaler().fit_transform(x),
            ml.KMeans(2, max_iter=8).fit_predict(x),
            ml.roc_auc_score(y > 140, values),
            ml.mean_squared_error(y, values),
        )
        return tc.reveal(results, to=alice)

    table = pd.DataFrame(DIABETES[0][:60, 2:5], columns=[*"abc"]).assign(y=DIABETES[1][:60])
    chosen = np.arange(60) % 3 > 0
    values, z, labels, auc, error = run_unprobed(filtered, table, chosen)
    x, y = table[chosen].drop(columns="y"), table["y"][chosen]
    expected = linear_model.Ridge().fit(x, y).predict(x)
    close(values, expected)
    assert z.columns == [*"abc"]
    close(z.to_numpy(), preprocessing.StandardScaler().fit_transform(x))
    np.testing.assert_array_equal(labels, cluster.KMeans(2, random_state=0).fit_predict(x))
    close(auc, metrics.roc_auc_score(y > 140, expected))
    close(error, metrics.mean_squared_error(y, expected))


def test_hidden_rows_have_no_rank_among_scores_of_any_sign():
    @tc.computation(on=mpc, inputs={"table": alice, "chosen": bob})
    def area(table, chosen):
        table = table.filter(chosen)
        return tc.reveal(ml.roc_auc_score(table["y"], table["score"]), to=alice)

    random = np.random.default_rng(0)
    y, score, chosen = random.random(40) < 0.5, random.integers(-2, 3, 40), random.random(40) < 0.7
    found = run_unprobed(area, pd.DataFrame({"y": y, "score": score.astype(np.int8)}), chosen)
    close(found, metrics.roc_auc_score(y[chosen], score[chosen]), atol=1e-7)


def test_a_state_restores_its_model():
    x, y = IRIS
    for make, method in [
        (ml.StandardScaler, "transform"),
        (ml.LinearRegression, "predict"),
        (lambda: ml.LogisticRegression(classes=3), "predict_proba"),
        (lambda: ml.KMeans(3, max_iter=20), "predict"),
    ]:
        fitted = make().fit(x, y)
        loaded = make().load(fitted.state_)
        np.testing.assert_array_equal(getattr(loaded, method)(x), getattr(fitted, method)(x))


def test_a_stored_state_of_format_1_still_predicts():
    state = np.loadtxt(Path(__file__).parent / "stored" / "model-1" / "iris.csv", delimiter=",")
    x, y = IRIS
    close(ml.LogisticRegression(classes=3).load(state).predict_proba(x), converged_chances(x, y, x))


X, Y = IRIS[0], IRIS[1] % 2
FRAME = pd.DataFrame(X, columns=[*"abcd"])
coarse = computation_of(lambda x, y: ml.Ridge().fit(x, y).coef_, dtype=tc.fixed(13, 16, ring=64))


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("raise max_iter", lambda: ml.LogisticRegression(max_iter=2).fit(X, Y)),
        ("raise it, or tol", lambda: ml.KMeans(3, max_iter=1).fit(X)),
        ("become empty", lambda: ml.KMeans(2, init=[[5, 3, 4, 1], [99] * 4]).fit(X)),
        ("less than 1e-6", lambda: ml.LinearRegression().fit(X * 1e-7, Y)),
        ("more than 6e10", lambda: ml.Ridge().fit(X * 1e12, Y)),
        ("nearly collinear", lambda: ml.Ridge().fit(X[:, :1] * 4e6 + X[:, 1:3], Y)),
        ("nearly collinear", lambda: ml.Ridge().fit(X[:, :1] * 1e6 + X[:, 1:3] / 1e3, Y)),
        ("less than 0.004", lambda: ml.LinearRegression().fit(X[:, :1] / 1e5 + X[:, 1:] / 1e9, Y)),
        ("too small", lambda: ml.Ridge().fit(X[:, :1] * 1e6 + X[:, 1:3], X[:, 1] - X[:, 2])),
        ("missing or infinite", lambda: ml.Ridge().fit(np.where(X > 7, np.nan, X), Y)),
        ("must be 0 and 1", lambda: ml.roc_auc_score(IRIS[1], X[:, 0])),
        ("both classes", lambda: ml.roc_auc_score(Y * 0, X[:, 0])),
        ("targets that vary", lambda: ml.r2_score(Y * 0, Y)),
        ("same order", lambda: ml.Ridge().fit(FRAME, Y).predict(FRAME[[*"bacd"]])),
        ("same settings", lambda: ml.LogisticRegression().load(ml.Ridge().fit(X, Y).state_)),
    ],
)
def test_refusals_say_what_to_do(message, call):
    with pytest.raises(tc.RangeError, match=message):
        call()


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("not fitted", lambda: ml.Ridge().predict(X)),
        ("150 and 149", lambda: ml.Ridge().fit(X, Y[1:])),
        ("one or more rows", lambda: ml.Ridge().fit(X[:0], Y[:0])),
        ("for one feature", lambda: ml.Ridge().fit(X[:, 0], Y)),
        ("one value for each row", lambda: ml.accuracy_score(X, X)),
        ("on 4 columns, not 3", lambda: ml.Ridge().fit(X, Y).predict(X[:, 1:])),
        ("'e' is text", lambda: ml.Ridge().fit(FRAME.assign(e="x"), Y)),
        ("needs 30 fractional bits", lambda: coarse(X, Y)),
        ("alpha is a public number", lambda: ml.Ridge(-1)),
        ("list of numbers", lambda: ml.LogisticRegression(classes=["a", "b"])),
        ("init must have the shape", lambda: ml.KMeans(2, init=X[:3]).fit(X)),
        ("same settings", lambda: ml.KMeans(3).load(X)),
    ],
)
def test_mistakes_are_named(message, call):
    with pytest.raises(tc.TraceError, match=message):
        call()
