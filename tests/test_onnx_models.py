"""Exported models against their own libraries, and what stays with a model's owner."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, neural_network, preprocessing, svm
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import tercet as tc
from onnx_models import assert_agree, graph_of, joint, onnx_runtime, predicted
from support import HOSTS, alice, bob, run_proved
from tercet.onnx import load

EXPORTED = sorted(Path(__file__).with_name("exported").glob("*.onnx"))


def sample_of(path):
    with np.load(path.with_suffix(".npz")) as arrays:
        return [[arrays[x] for x in arrays if x.startswith(kind)] for kind in ("input", "output")]


@pytest.mark.parametrize("path", EXPORTED, ids=lambda path: path.stem)
def test_an_exported_model_predicts_as_its_library_does(path):
    model, (inputs, outputs) = load(path), sample_of(path)
    assert_agree(model(*inputs), outputs)
    if path.stem != "pytorch_encoder_scripted":  # Its ops on secrets are all in the others.
        assert_agree(predicted(model, *inputs), outputs)


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("name", ["pytorch_attention", "lightgbm_binary"])
def test_public_weights_serve_a_host_and_secrets(name, is_shared):
    path = EXPORTED[0].with_stem(name)
    model, (inputs, outputs) = load(path), sample_of(path)
    if name == "lightgbm_binary" and is_shared:
        with pytest.raises(tc.RangeError):  # NaN cannot be shared.
            predicted(model, *inputs, is_private=False, is_shared=True)
    else:
        assert_agree(predicted(model, *inputs, is_private=False, is_shared=is_shared), outputs)


def table(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(120, 4))
    score = x @ random.normal(size=4)
    x[:, 3] = random.integers(0, 3, len(x))
    return (x * [1, 5, 1e6, 1]).astype(np.float32), score


def scaled(model, scaler=preprocessing.StandardScaler):
    return make_pipeline(scaler(), model)


NETWORK = {"hidden_layer_sizes": [5], "max_iter": 5}
TREES = {"n_estimators": 4, "max_depth": 3}
MIXED = [(preprocessing.RobustScaler(), [0, 2]), (preprocessing.OneHotEncoder(), [3])]
# Each with its number of classes.
ESTIMATORS = {
    "ridge": (0, lambda: scaled(linear_model.Ridge(), preprocessing.MinMaxScaler)),
    "logistic": (2, lambda: scaled(linear_model.LogisticRegression())),
    "multinomial": (
        3,
        lambda: make_pipeline(SelectKBest(k=2), scaled(linear_model.LogisticRegression())),
    ),
    "svm": (0, lambda: scaled(scaled(svm.LinearSVR(), preprocessing.Normalizer))),
    "imputed": (0, lambda: make_pipeline(SimpleImputer(), scaled(linear_model.Ridge()))),
    "columns": (0, lambda: make_pipeline(make_column_transformer(*MIXED), linear_model.Ridge())),
    "perceptron": (3, lambda: scaled(neural_network.MLPClassifier(**NETWORK))),
    "forest": (2, lambda: ensemble.RandomForestClassifier(**TREES)),
    "boosting": (3, lambda: scaled(ensemble.GradientBoostingClassifier(**TREES))),
}


def trained(name, seed):
    (classes, make), (x, y) = ESTIMATORS[name], table(seed)
    y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) * 10 + 5 if classes else y
    if name == "imputed":
        x[::3, 1] = np.nan
    with warnings.catch_warnings(action="ignore"):
        estimator = make()
        states = {key: seed for key in estimator.get_params() if key.endswith("random_state")}
        estimator.set_params(**states).fit(x, y)
        return estimator, to_onnx(estimator, x[:1]), x[:20]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learn_models_predict_alike_and_two_trainings_look_alike(name):
    (estimator, message, x), other = trained(name, 0), load(trained(name, 1)[1])
    model, labels = load(message), estimator.predict(x)
    expected = [labels, estimator.predict_proba(x)] if ESTIMATORS[name][0] else [labels[:, None]]
    assert_agree(model(x), expected)
    assert_agree(predicted(model, x), expected, 1e-4)
    assert not np.allclose(other(x)[-1], model(x)[-1])
    assert model.architecture.text() == other.architecture.text()
    assert joint().explain(model, x).digest == joint().explain(other.skeleton(), x).digest


def test_labels_that_are_text_become_positions():
    x, y = table(0)
    names = np.array(["no", "yes"])[(y > 0).astype(int)]
    estimator = scaled(linear_model.LogisticRegression()).fit(x, names)
    model = load(to_onnx(estimator, x[:1]))
    assert np.array_equal(estimator.classes_[model(x)[0]], estimator.predict(x))
    assert "yes" not in model.architecture.text()


def retrained(message):
    """With other values in all float data, and in all integers of one byte."""

    def change(tensor):
        x = numpy_helper.to_array(tensor)
        if (x.dtype.kind == "f" and not np.array_equal(x, 2)) or x.dtype.itemsize == 1:
            tensor.CopyFrom(numpy_helper.from_array((x + 1).astype(x.dtype), tensor.name))

    for tensor in message.graph.initializer:
        change(tensor)
    for node in message.graph.node:
        node.name = node.doc_string = "changed"
        for attribute in node.attribute:
            if attribute.type == attribute.TENSOR:
                change(attribute.t)
            elif attribute.type == attribute.FLOAT:
                attribute.f += 1
    return message


@pytest.mark.parametrize("name", ["pytorch_perceptron", "pytorch_attention", "keras_convolutional"])
def test_no_initialiser_constant_or_attribute_shows_in_the_skeleton(name):
    path = EXPORTED[0].with_stem(name)
    first, second, inputs = load(path), load(retrained(onnx.load(path))), sample_of(path)[0]
    assert any(np.any(x != second.arrays()[part]) for part, x in first.arrays().items())
    assert first.architecture.text() == second.architecture.text()
    assert all(x.dtype.kind != "f" for x in first.architecture.constants.values())
    explanation = joint().explain(first, *inputs)
    assert explanation.digest == joint().explain(second, *inputs).digest
    assert f"bob's model is a model with the skeleton {first.outline()[:12]}" in str(explanation)


def test_quantised_weights_are_private_and_multiply_exactly():
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 16)).astype(np.float32)
    nodes = [
        make_node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
        make_node("MatMulInteger", ["q", "w", "zero", "w_zero"], ["y"]),
    ]
    weights = {"w": random.integers(-128, 127, (16, 4), np.int8), "w_zero": np.int8(3)}
    message = graph_of(nodes, {"x": x}, weights)
    # On some processors, ONNX Runtime saturates these products.
    model, exact = load(message), ReferenceEvaluator(message).run(None, {"x": x})
    assert_agree(predicted(model, x, is_shared=True, bound=1), exact)
    assert load(retrained(message)).architecture.text() == model.architecture.text()


X = np.array([[1.0, -2.0, 0.5], [0.25, 3.0, -1.0]], np.float32)
FLAGS = np.array([[1, 0, 1], [0, 0, 0]], np.float32)


def attention(hidden, *, by_product=True):
    masking = (
        [
            make_node("Sub", ["one", "flags"], ["hides"]),
            make_node("Mul", ["hides", "hidden"], ["mask"]),
            make_node("Add", ["scores", "mask"], ["masked"]),
        ]
        if by_product
        else [
            make_node("Equal", ["flags", "one"], ["shows"]),
            make_node("Where", ["shows", "scores", "hidden"], ["masked"]),
        ]
    )
    nodes = [make_node("MatMul", ["x", "w"], ["scores"]), *masking]
    weights = {"w": np.eye(3, dtype=np.float32), "one": np.float32(1), "hidden": np.float32(hidden)}
    return graph_of(
        [*nodes, make_node("Softmax", ["masked"], ["y"])], {"x": X, "flags": X}, weights
    )


@pytest.mark.parametrize(
    ("hidden", "by_product"), [(-3e38, True), (-1e9, True), (-2.5, True), (-3e38, False)]
)
def test_a_mask_of_any_size_acts_as_in_floating_point(hidden, by_product):
    message = attention(hidden, by_product=by_product)
    assert_agree(predicted(load(message), X, FLAGS, bound=1), onnx_runtime(message, X, FLAGS))


def test_a_mask_works_in_a_small_type():
    message, flags = attention(-1e4), np.eye(2, 3, dtype=np.float32)
    results = predicted(load(message), X, flags, dtype=tc.fixed(10, 18, ring=64))
    assert_agree(results, onnx_runtime(message, X, flags), 1e-3)


def test_a_huge_constant_that_is_no_mask_is_refused():
    with pytest.raises(tc.RangeError, match="only 0 and 1"):
        predicted(load(attention(-1e9)), X, np.full_like(X, 1 - 2**-24))
    message = graph_of([make_node("Add", ["x", "c"], ["y"])], {"x": X}, {"c": np.float32(-1e9)})
    with pytest.raises(tc.RangeError):
        predicted(load(message), X)


def test_tiny_epsilons_and_infinite_limits_keep_their_meaning():
    x = np.array([[2.0, 2.0, 2.0], [1.0, 0.0, 4.0]], np.float32)
    nodes = [
        make_node("LayerNormalization", ["x", "scale", "bias"], ["normal"], epsilon=1e-12),
        make_node("Clip", ["normal", "low", "high"], ["y"]),
    ]
    weights = {
        "scale": x[1],
        "bias": x[1] * 1e-12,
        "low": np.float32(-1),
        "high": np.float32("inf"),
    }
    message = graph_of(nodes, {"x": x}, weights)
    assert_agree(predicted(load(message), x), onnx_runtime(message, x))


def test_only_a_plain_exponent_is_part_of_the_architecture():
    def power(exponent):
        return load(
            graph_of([make_node("Pow", ["x", "p"], ["y"])], {"x": X}, {"p": np.float32(exponent)})
        )

    assert power(2.7).outline() == power(1.1).outline() != power(2).outline()
    assert_agree(predicted(power(3), X, is_shared=True), [X**3])


def test_a_model_runs_within_a_pinned_block():
    path = EXPORTED[0].with_stem("pytorch_convolutional")
    (inputs, outputs), mpc = sample_of(path), tc.replicated(*HOSTS)

    @tc.computation(on=mpc, inputs={"x": alice, "model": bob})
    def predict(x, model):
        with mpc:
            return tc.reveal(model(x), to=alice)

    assert_agree(run_proved(predict, *inputs, load(path), tuned=False), outputs)


def test_a_declared_bound_is_checked_and_lowers_the_cost():
    path = EXPORTED[0].with_stem("keras_perceptron")
    model, (x,) = load(path), sample_of(path)[0]
    assert joint(bound=2).explain(model, x).bytes < joint().explain(model, x).bytes
    with pytest.raises(tc.RangeError, match="bound"):
        predicted(model, x, bound=0.01)


@pytest.mark.parametrize("divisor", [1e-6, 3e6])
def test_a_private_divisor_may_be_tiny_or_huge(divisor):
    x = (X * divisor).round(8)
    message = graph_of([make_node("Div", ["x", "c"], ["y"])], {"x": x}, {"c": np.float32(divisor)})
    tolerance = max(1e-6, 2**-30 / divisor)  # The rows themselves are rounded.
    assert_agree(predicted(load(message), x), onnx_runtime(message, x), tolerance)
