"""Moose's predictors against scikit-learn's predictions, and against NumPy."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, neural_network, pipeline, preprocessing

import tercet.moose as pm
from tercet.moose import predictors
from tercet.moose.predictors.linear_predictor import PostTransform
from tercet.moose.predictors.multilayer_perceptron_predictor import Activation
from tercet.moose.predictors.tree_ensemble import DecisionTreeRegressor

random = np.random.default_rng(0)
ROWS = random.integers(-4, 5, (40, 3)).astype(np.float32)
CLASSES, TARGETS = np.arange(40) % 3, random.normal(size=(40, 2))
# Thresholds fall on whole numbers and halves, so many of these lie exactly on one.
X = random.integers(-6, 7, (8, 3)) / 2
W, B = random.normal(size=(3, 3)), random.normal(size=3)


def predictions(predictor, *, shared, call=None):
    at = predictor.replicated if shared else predictor.alice

    @pm.computation
    def predict(x: pm.Argument(predictor.alice, pm.float64)):
        x = pm.cast(x, pm.fixed(24, 40), predictor.alice)
        with at:
            return predictor.handle_output((call or predictor)(x), predictor.bob)

    runtime = pm.LocalMooseRuntime([host.name for host in predictor.host_placements])
    compiled = pm.MooseComputation.from_textual(pm.trace_and_compile(predict).to_textual())
    return runtime.evaluate_compiled(compiled, {"x": X})["output_0"]


def scaled(model):
    return pipeline.make_pipeline(preprocessing.StandardScaler(), model)


FOREST, NETWORK = {"n_estimators": 3, "max_depth": 3}, {"hidden_layer_sizes": 4, "max_iter": 5}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("kind", "model", "y", "shared"),
    [
        ("LinearRegressor", scaled(linear_model.Ridge()), TARGETS, True),
        ("LinearClassifier", linear_model.LogisticRegression(), CLASSES, False),
        (
            "TreeEnsembleRegressor",
            ensemble.GradientBoostingRegressor(**FOREST),
            TARGETS[:, 0],
            False,
        ),
        ("TreeEnsembleClassifier", ensemble.RandomForestClassifier(**FOREST), CLASSES, True),
        ("MLPRegressor", neural_network.MLPRegressor(**NETWORK), TARGETS, False),
        ("MLPClassifier", neural_network.MLPClassifier(**NETWORK), CLASSES % 2, True),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_an_exported_model_predicts_as_its_library_does(kind, model, y, shared):
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    predictor = predictors.from_onnx(to_onnx(model.fit(ROWS, y), ROWS[:1]))
    assert type(predictor) is getattr(predictors, kind)
    expected = model.predict_proba(X) if "Classifier" in kind else model.predict(X)
    found = predictions(predictor, shared=shared)
    np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)
    if kind == "LinearClassifier":
        margins = predictions(predictor, shared=False, call=predictor.predictor_fn)
        np.testing.assert_allclose(margins, model.decision_function(X), atol=1e-5)


def stump(feature, condition, low, high):
    return DecisionTreeRegressor.from_json(
        {
            "base_weights": [9, low, high],
            "left_children": [1, -1, -1],
            "right_children": [2, -1, -1],
            "split_conditions": [condition, 0, 0],
            "split_indices": [feature, 0, 0],
        }
    )


TREES = [stump(0, X[0, 0], 1, 2), stump(2, 0.25, -3, 4), stump(1, X[1, 1], 5, -1)]
VOTES = np.where(X[:, [0, 2, 1]] < [X[0, 0], 0.25, X[1, 1]], [1, -3, 5], [2, 4, -1]) / 2
SCORES, LAYERS = X @ W + B, ([W, W[:, :1]], [B, B[:1]])
LAST = SCORES.clip(0) @ W[:, :1] + B[:1]


def two_classes(margin):
    return np.column_stack([expit(-margin), expit(margin)])


@pytest.mark.parametrize(
    ("kind", "arguments", "expected"),
    [
        ("LinearRegressor", [W[0]], X @ W[:1].T),
        ("LinearClassifier", [W.T, B, PostTransform.SOFTMAX], softmax(SCORES, 1)),
        ("LinearClassifier", [W.T, B, PostTransform.SIGMOID], softmax(np.log(expit(SCORES)), 1)),
        ("MLPRegressor", [*LAYERS, Activation.RELU], LAST),
        ("MLPClassifier", [*LAYERS, Activation.RELU], two_classes(LAST)),
        ("MLPClassifier", [[W], [B], Activation.RELU], softmax(SCORES, 1)),
        ("NeuralNetwork", [*LAYERS, [Activation.RELU, Activation.SIGMOID]], expit(LAST)),
        ("TreeEnsembleRegressor", [TREES, 3, 0.1, 0.5], VOTES.sum(1) + 0.1),
        ("TreeEnsembleClassifier", [TREES, 3, 2, 0, 0.5, True, {}], two_classes(VOTES.sum(1))),
        ("TreeEnsembleClassifier", [TREES, 3, 3, 1, 0.5, False, [2, 1, 0]], VOTES[:, ::-1] + 1),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_predictor_is_made_from_its_weights(kind, arguments, expected):
    predictor = getattr(predictors, kind)(*arguments)
    found = predictions(predictor, shared=kind == "TreeEnsembleRegressor")
    np.testing.assert_allclose(found, expected, atol=1e-9, strict=True)


def test_other_models_are_refused():
    scaler = to_onnx(preprocessing.StandardScaler().fit(ROWS), ROWS[:1])
    with pytest.raises(ValueError, match="not one linear model"):
        predictors.from_onnx(scaler)
    with pytest.raises(ValueError, match="no LinearRegressor node"):
        predictors.LinearRegressor.from_onnx(scaler)
    scaler.producer_name, scaler.graph.node[0].op_type = "pytorch", "Guess"
    with pytest.raises(ValueError, match="Guess"):
        predictors.from_onnx(scaler)
