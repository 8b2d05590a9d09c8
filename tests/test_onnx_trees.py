"""Tree ensembles: every mode, at its thresholds, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import numpy_helper
from onnx.helper import make_node
from scipy.special import ndtri

import tercet as tc
from onnx_models import assert_agree, graph_of, joint, onnx_runtime, predicted
from tercet.onnx import load
from tercet.onnx.ops import trees

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
THRESHOLDS = [0.0, 0.1, -0.1, 1e-20, -3e-12, 7.0, 1e30]


def ensemble(splits, dtype=np.float32, *, before=(), weights=None, targets=1, **settings):
    """A stump for each (feature, mode, threshold, NaN is true). Stump k adds 2^k if it is true."""
    count = len(splits)
    features, modes, values, tracks = zip(*splits, strict=True)

    def with_leaves(column, filler=0):
        return [x for item in column for x in (item, filler, filler)]

    node = make_node(
        "TreeEnsembleRegressor",
        [before[-1].output[0] if before else "x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=targets,
        nodes_treeids=np.repeat(range(count), 3),
        nodes_nodeids=[0, 1, 2] * count,
        nodes_featureids=with_leaves(features),
        nodes_modes=with_leaves([f"BRANCH_{mode}" for mode in modes], "LEAF"),
        nodes_values_as_tensor=numpy_helper.from_array(np.array(with_leaves(values), dtype)),
        nodes_missing_value_tracks_true=with_leaves(tracks),
        nodes_truenodeids=[1, 0, 0] * count,
        nodes_falsenodeids=[2, 0, 0] * count,
        target_treeids=np.repeat(range(count), 2),
        target_nodeids=[1, 2] * count,
        target_ids=np.repeat(np.arange(count) % targets, 2),
        target_weights=weights or [x for k in range(count) for x in (2.0**k, 0.0)],
        **settings,
    )
    return graph_of([*before, node], {"x": np.zeros((1, 2), dtype)})


def around(values, dtype):
    at = np.array(values, dtype)
    near = np.concatenate([at, np.nextafter(at, dtype(np.inf)), np.nextafter(at, dtype(-np.inf))])
    return np.stack([np.zeros_like(near), near], 1)


@pytest.mark.parametrize(
    ("mode", "dtype"), [*((x, np.float32) for x in MODES), ("LT", np.float64), ("EQ", np.float64)]
)
def test_a_value_at_or_beside_a_threshold_goes_the_right_way(mode, dtype):
    # ONNX Runtime holds NaN to be unequal whatever the node says; the standard follows the node.
    splits = [(1, mode, x, int(k % 2 or mode == "NEQ")) for k, x in enumerate(THRESHOLDS)]
    message, x = ensemble(splits, dtype), around([*THRESHOLDS, -0.0, np.inf, np.nan], dtype)
    model, (expected,) = load(message), onnx_runtime(message, x)
    assert np.array_equal(model(x), expected)
    assert np.array_equal(predicted(model, x), expected)


def test_rows_of_doubles_are_rounded_as_the_libraries_do():
    model = load(ensemble([(1, "LT", 0.1, 0), (1, "LEQ", 0.7, 0)]))
    x = np.array([[0, 0.1], [0, 0.7]])  # 0.1 is below its float32, and 0.7 above.
    for is_shared in False, True:
        assert predicted(model, x, is_shared=is_shared).tolist() == [[2], [2]]


@pytest.mark.parametrize("is_private", [False, True])
def test_secret_rows_at_a_threshold_go_the_right_way(is_private):
    values = [0.0, 1e-3, -7.5]
    message = ensemble([(1, mode, x, 0) for mode in MODES for x in values] + [(0, "LT", 1e30, 0)])
    x = np.concatenate([around(values, np.float32)[:3], around([-7.5, 0.5], np.float32)])
    results = predicted(load(message), x, is_shared=True, is_private=is_private)
    assert np.array_equal(results, onnx_runtime(message, x)[0])


def test_a_scaler_before_the_trees_changes_no_decision():
    offset, scale = np.float32([0.3, 1.7]), np.float32([1 / 3, -0.7])
    scaler = make_node("Scaler", ["x"], ["z"], domain="ai.onnx.ml", offset=offset, scale=scale)
    values = np.float32([0.3, 11.1])
    splits = [(k, mode, ((values - offset) * scale)[k], 1) for mode in MODES for k in (0, 1)]
    x = (values.view(np.int32) + np.arange(-4, 5, dtype=np.int32)[:, None]).view(np.float32)
    message, x = ensemble(splits, before=[scaler]), np.vstack([x, np.float32([np.nan] * 2)])
    assert np.array_equal(predicted(load(message), x), onnx_runtime(message, x)[0])


STUMPS = [(1, "LT", 0.5, 0), (0, "GT", 0, 0), (1, "GTE", 2, 0)]
ROWS = np.float32([[0, 0], [1, 1], [1, 3]])


@pytest.mark.parametrize(
    "settings",
    [
        *({"aggregate_function": x} for x in ("AVERAGE", "MIN", "MAX")),
        *({"post_transform": x, "targets": 3} for x in ("SOFTMAX", "SOFTMAX_ZERO", "LOGISTIC")),
        {"base_values": [1.5, -2.0], "targets": 2},
    ],
    ids=str,
)
def test_aggregates_and_transforms(settings):
    message = ensemble(STUMPS, weights=[1.0, 0.0, -2.0, 0.5, 3.0, 0.25], **settings)
    assert_agree(predicted(load(message), ROWS), onnx_runtime(message, ROWS))


def test_probit_is_the_inverse_of_the_normal_distribution():
    weights = [0.001, 0.5, 0.2, 0.0, 0.29, 0.0]
    chances = load(ensemble(STUMPS, weights=weights))(ROWS)
    model = load(ensemble(STUMPS, weights=weights, post_transform="PROBIT"))
    assert_agree(predicted(model, ROWS), [ndtri(chances)])


def test_rows_go_in_batches(monkeypatch):
    monkeypatch.setattr(trees, "_LEAVES_AT_ONCE", 20)
    message, x = ensemble(STUMPS), np.random.default_rng(0).normal(size=(11, 2)).astype(np.float32)
    assert_agree(load(message)(x), onnx_runtime(message, x))
    assert_agree(predicted(load(message), x), onnx_runtime(message, x))


def test_features_thresholds_modes_and_shapes_do_not_show():
    others = [(0, "EQ", 4.0, 1), (0, "LEQ", -1.0, 0), (0, "NEQ", 9.0, 0)]
    first, second = load(ensemble(STUMPS), depth=3), load(ensemble(others), depth=3)
    assert first.architecture.text() == second.architecture.text()
    assert joint().explain(first, ROWS).digest == joint().explain(second, ROWS).digest
    assert "3 trees of depth 3" in first.description()
    assert_agree(predicted(first, ROWS), onnx_runtime(ensemble(STUMPS), ROWS))


def test_trees_that_cannot_be_padded_are_refused():
    with pytest.raises(tc.InputError, match="need a depth of 2"):
        load(ensemble([(0, "EQ", 1.0, 0)]), depth=1)
    with pytest.raises(tc.InputError, match="too many leaves"):
        load(ensemble(STUMPS), depth=10**9)
    message = ensemble(STUMPS)
    next(x for x in message.graph.node[0].attribute if x.name == "nodes_truenodeids").ints[0] = 0
    with pytest.raises(tc.InputError, match="cycle"):
        load(message)


def test_rows_that_lack_a_feature_are_refused():
    with pytest.raises(tc.RangeError, match="every feature"):
        predicted(load(ensemble(STUMPS)), ROWS[:, :1])
