"""The node tests that ship with the onnx package, for every supported op."""

import contextlib
import copy
import functools
import importlib
import pkgutil
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node as shipped
from onnx.helper import make_node

import tercet as tc
from onnx_models import assert_agree, graph_of, onnx_runtime, predicted
from tercet.onnx import load
from tercet.onnx.ensembles import ENSEMBLES
from tercet.onnx.ops import OPS
from tercet.runtime.forms import PLAIN_DTYPES

# The package has no cases of these. test_onnx_models.py and test_onnx_trees.py cover them.
WITHOUT_CASES = {
    "Erfc", "Forest", "Imputer", "LinearClassifier", "LinearRegressor", "Normalizer",
    "OneHotEncoder", "Scaler", "ZipMap",
}  # fmt: skip
NAMES = sorted(OPS.keys() - WITHOUT_CASES | {"Constant", "TreeEnsemble"})
REFUSED = ("training", "with_argmax")  # Training, and the positions that MaxPool may give.
# This case counts places beyond the padding. ONNX Runtime does not, and is the judge here.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
MODULES = {"rangeop": "range", "and_": "and", "not_": "not", "or_": "or"}


@functools.cache
def all_cases():
    """Importing a module makes its cases, and those of other ops would take long."""
    wanted = {name.lower() for name in NAMES}
    for module in pkgutil.walk_packages(shipped.__path__, f"{shipped.__name__}."):
        name = module.name.rpartition(".")[2]
        if MODULES.get(name, name).replace("_", "") in wanted:
            with warnings.catch_warnings(action="ignore"):
                importlib.import_module(module.name)
    return [case for case in shipped._NodeTestCases if "_expanded" not in case.name]


def cases_of(name):
    """Those whose values are all arrays of NumPy's own numbers."""
    for case in all_cases():
        if case.model.graph.node[0].op_type == name:
            inputs, outputs = (
                [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in values]
                for values in case.data_sets[0]
            )
            if all(getattr(x, "dtype", None) in PLAIN_DTYPES for x in inputs + outputs):
                if case.name == DISPUTED:
                    case.model.ir_version, case.model.opset_import[0].version = 10, 19
                    outputs = onnx_runtime(case.model, *inputs)
                yield case, inputs, outputs


def tolerance_of(arrays):
    return 1e-2 if any(x.dtype == np.float16 for x in arrays) else 1e-4


@pytest.mark.parametrize("name", NAMES)
def test_every_case_on_plain_arrays(name):
    cases = list(cases_of(name))
    assert cases
    for case, inputs, outputs in cases:
        is_refused = any(word in case.name for word in REFUSED)
        with pytest.raises(tc.TercetError) if is_refused else contextlib.nullcontext():
            with np.errstate(all="ignore"):
                results = load(case.model)(*inputs)
            with named(case):
                assert_agree(results, outputs, tolerance_of(inputs + outputs))


@contextlib.contextmanager
def named(case):
    try:
        yield
    except Exception as error:
        error.add_note(case.name)
        raise


def secret_cases_of(name):
    """Those that a secret can hold."""
    for case, inputs, outputs in cases_of(name):
        arrays = inputs + outputs
        is_held = all(0 < x.size <= 2000 and np.all(abs(x.astype(float)) < 2**24) for x in arrays)
        if inputs and is_held and not any(word in case.name for word in REFUSED):
            yield case, inputs, outputs


def check_on_secrets(case, inputs, outputs):
    """The first operand is secret, and the others are the weights of a private model."""
    model = copy.deepcopy(case.model)
    for port, x in zip(model.graph.input[1:], inputs[1:], strict=True):
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(x), port.name))
    with named(case):
        results = predicted(load(model), inputs[0], is_shared=True)
        if case.name == "test_dynamicquantizelinear":  # It has ties, which may go either way.
            assert abs(results[0].astype(int) - outputs[0]).max() <= 1
            results, outputs = results[1:], outputs[1:]
        assert_agree(results, outputs, tolerance_of(inputs + outputs))


# These take no secret, or their cases all hold NaN or are large.
UNFIT = {"Cast", "CastLike", "Constant", "ConstantOfShape", "Erf", "IsNaN", "Mish", "Range"}


# These are one NumPy call, which test_operations.py runs on secrets.
BARE = {"Atan", "Ceil", "Cos", "Exp", "Floor", "Log", "Round", "Sigmoid", "Sin", "Sqrt", "Tanh"}


@pytest.mark.parametrize("name", [x for x in NAMES if x not in UNFIT | BARE])
def test_a_case_on_secrets(name):
    check_on_secrets(*next(secret_cases_of(name)))


def one_node(name, x, *weights, **settings):
    names = [f"w{k}" for k in range(len(weights))]
    node = make_node(name, ["x", *names], ["y"], **settings)
    return graph_of([node], {"x": x}, zip(names, weights, strict=True))


HALVES = np.float16([[[300, -300, 4e4, 5e4]]])


@pytest.mark.parametrize(
    ("name", "x", "weights", "settings"),
    [
        ("LayerNormalization", HALVES, [np.ones(4, np.float16)], {}),
        ("LpNormalization", HALVES, [], {}),
        ("AveragePool", HALVES, [], {"kernel_shape": [2]}),
        ("Mean", HALVES, [HALVES], {}),
        ("CumSum", np.float32([1, 2, 1e8]), [0], {"exclusive": 1}),
    ],
)
def test_nothing_is_lost_inside_an_op_in_the_clear(name, x, weights, settings):
    message = one_node(name, x, *weights, **settings)
    assert_agree(load(message)(x), onnx_runtime(message, x), 1e-3)


def test_a_reduction_of_secret_integers_is_exact_or_refused():
    x = np.int32(np.arange(-100, 100)[:, None] * 10007 + [0, 1, -1])
    x[::5, 0] += 2
    message = one_node("ReduceMean", x, [1])
    assert_agree(predicted(load(message), x, is_shared=True), onnx_runtime(message, x))
    for name in "ReduceL2", "ReduceLogSumExp":
        with pytest.raises(tc.TraceError, match="cannot be exact"):
            predicted(load(one_node(name, x, [1])), x, is_shared=True)


def test_the_manual_lists_the_supported_ops():
    page = (Path(__file__).parents[1] / "docs" / "onnx.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| [\w ]+ \| (\w+(?:, \w+)+) \|$", page.partition("## Ops")[2], re.M)
    assert set(", ".join(rows).split(", ")) == OPS.keys() - {"Forest"} | {"Constant", *ENSEMBLES}
