"""Moose's language, traced and run in one process."""

import functools
import inspect

import numpy as np
import pytest
import scipy.special

import tercet as tc
import tercet.moose as pm
from moose_programs import FIXED, ROLES, a, b, c, mir, program, rep, run
from tercet.moose import text
from tercet.moose.operators import OPERATORS
from tercet.moose.precision import fitting_type

X, Y = np.array([[1.5, -2, 3], [-0.25, 4, 4]]), np.array([[2, 0.5, 3], [1, 7, 0.125]])
# For each op: how it is written, and what it must give.
ANYWHERE = {
    "add": (lambda x, y: x + y, X + Y),
    "sub": (lambda x, y: x - y, X - Y),
    "mul": (lambda x, y: x * y, X * Y),
    "div": (lambda x, y: x / y, X / Y),
    "dot": (lambda x, y: x @ pm.transpose(y), X @ Y.T),
    "negative": (lambda x, y: -x, -X),
    "square": (lambda x, y: pm.square(x), X * X),
    "abs": (lambda x, y: abs(x), abs(X)),
    "relu": (lambda x, y: pm.relu(x), X.clip(0)),
    "exp": (lambda x, y: pm.exp(x), np.exp(X)),
    "log": (lambda x, y: pm.log(y), np.log(Y)),
    "log2": (lambda x, y: pm.log2(y), np.log2(Y)),
    "sqrt": (lambda x, y: pm.sqrt(y), Y**0.5),
    "sigmoid": (lambda x, y: pm.sigmoid(x), scipy.special.expit(X)),
    "softmax": (lambda x, y: pm.softmax(x, 0, 2), scipy.special.softmax(X, 0)),
    "argmax": (lambda x, y: pm.argmax(x, 1, 3), np.array([2, 1], np.uint64)),
    "sum": (lambda x, y: pm.sum(x), np.array(X.sum())),
    "mean": (lambda x, y: pm.mean(x, 1), X.mean(1)),
    "add_n": (lambda x, y: pm.add_n([x, y, x]), 2 * X + Y),
    "maximum": (lambda x, y: pm.maximum([x, y, -x]), np.maximum(abs(X), Y)),
    "and": (lambda x, y: pm.logical_and(x < y, x > -x), (X < Y) & (X > 0)),
    "or": (lambda x, y: pm.logical_or(x > y, x < -x), (X > Y) | (X < 0)),
    "concatenate": (
        lambda x, y: pm.concatenate([x] * 10 + [y, x], 1),
        np.hstack([X] * 10 + [Y, X]),
    ),
    "expand_dims": (lambda x, y: pm.expand_dims(x, [3, 0]), X[None, :, :, None]),
    "squeeze": (lambda x, y: pm.squeeze(x[1:2, ...]), X[1]),
    "atleast_2d": (lambda x, y: pm.atleast_2d(pm.index_axis(x, 1, 2), True), X[:, 2:]),
    "slice": (lambda x, y: pm.identity(x)[::-1, 0:3:2], X[::-1, ::2]),
    "reshape": (
        lambda x, y: pm.reshape(pm.reshape(x, [6]), pm.shape(pm.transpose(y))),
        X.reshape(3, 2),
    ),
    "constant": (lambda x, y: x * pm.constant(0.5, FIXED, placement=mir), X / 2),
    "ones": (lambda x, y: pm.ones(pm.shape(x)[1:2], pm.float32), np.ones(3, np.float32)),
    "zeros": (lambda x, y: pm.zeros(pm.shape(x), pm.bool_), np.zeros((2, 3), bool)),
}
SHARED = {"mux": (lambda x, y: pm.mux(x < y, x, y), np.minimum(X, Y))}
ON_A_HOST = {
    "inverse": (lambda x, y: pm.inverse(pm.cast(x, np.float64)[:, :2]), np.linalg.inv(X[:, :2])),
    "cast": (lambda x, y: pm.cast(pm.cast(y, pm.float32), pm.uint64), Y.astype(np.uint64)),
    "select": (lambda x, y: pm.select(y, 1, pm.index_axis(y > y / y, 0, 0)), Y[:, [0, 2]]),
}


def all_of(ops, at):
    return program(lambda x, y: {name: op(x, y) for name, (op, _) in ops.items()}, at)


@pytest.mark.parametrize(("at", "more"), [(rep, SHARED), (b, ON_A_HOST)], ids=["shared", "host"])
def test_each_op_agrees_with_numpy_and_survives_as_text(at, more):
    traced = pm.trace(all_of(ops := ANYWHERE | more, at))
    again = text.read(text.write(traced))
    assert text.digest(again) == text.digest(traced)
    outputs = run(again, x=X, y=Y)
    for name, (_, expected) in ops.items():
        assert type(outputs[name]) is np.ndarray
        np.testing.assert_allclose(outputs[name], expected, 1e-5, 1e-5, err_msg=name, strict=True)


def test_that_covers_the_table_of_operators():
    programs = all_of(ANYWHERE | SHARED, rep), all_of(ON_A_HOST, b)
    kinds = {x.kind for y in programs for x in pm.trace(y).operations.values()}
    assert OPERATORS.keys() - kinds == {"Load", "Save", "Decrypt", "Model"}


def test_the_exports_are_mooses():
    assert len(set(pm.__all__)) == 77 and all(hasattr(pm, name) for name in pm.__all__)
    assert str(inspect.signature(pm.logical_or)) == "(lhs, rhs, placement=None)"
    assert [str(FIXED), repr(FIXED), repr(pm.float64), str(pm.bool_)] == [
        "fixed14_23", "q14.23", "f64", "bool_",
    ]  # fmt: skip
    assert FIXED.is_signed and pm.uint64.is_integer and not pm.uint64.is_signed


def test_an_argument_belongs_to_the_placement_named_when_it_was_defined():
    programs = []
    for owner in a, b:

        @pm.computation
        def program(x: pm.Argument(owner, pm.float64)):
            return x

        programs.append(program)
    assert [pm.trace(x).operations["x"].placement.name for x in programs] == ["a", "b"]


@pm.computation
def stored(key: pm.Argument(a, vtype=pm.StringType()), factor: pm.Argument(b, pm.float64)):
    with a:
        x = pm.cast(pm.load(key, dtype=pm.float64), FIXED)
    with b:
        y = pm.cast(pm.load("x", dtype=pm.float64) * factor, FIXED)
    with rep:
        z = x + y
    with c:
        z = pm.cast(z, pm.float64)
        pm.save("never returned", z)
        return pm.save("a/z", z), z, pm.constant("text"), pm.constant(2.5)


def test_storage_outlives_a_run_and_only_returned_saves_happen(monkeypatch):
    runtime = pm.LocalMooseRuntime(ROLES, storage_mapping=(mapping := {"a": {"x": X}}))
    assert list(mapping) == ROLES
    runtime.write_value_to_storage(identity="b", key="x", value=Y)
    monkeypatch.setattr("tercet.moose.current_runtime._current", None)
    with pytest.raises(RuntimeError, match="no default runtime"):
        stored("x", 1.0)
    runtime.set_default()
    for factor in 1.0, 2.0:
        outputs = stored("x", factor=factor)
        assert list(outputs) == ["output_1"]
        assert (outputs["output_1"] == X + factor * Y).all()
        assert (runtime.read_value_from_storage("c", "a/z") == X + factor * Y).all()
    for key, call in {
        "never returned": lambda: runtime.read_value_from_storage("c", "never returned"),
        "no key 'w'": lambda: stored("w", 1.0),
        "'factor' is missing": lambda: runtime.evaluate_computation(stored, {"key": "x"}),
        "'d' is not one": lambda: runtime.write_value_to_storage("d", "x", X),
        "no pass 'fast'": lambda: runtime.evaluate_computation(stored, {}, ["fast"]),
    }.items():
        with pytest.raises(RuntimeError, match=key):
            call()
    with pytest.raises(ValueError, match="factor"):
        stored("x")


def test_tracing_names_operations_and_maps_roles():
    traced = pm.trace(stored.with_role_map({"a": "alice", "rep": "shared"}))
    assert list(traced.operations)[:6] == [
        "constant_0", "key", "constant_1", "load_0", "cast_0", "constant_2",
    ]  # fmt: skip
    assert traced.placement("shared").players[0] == pm.host_placement("alice")
    assert traced.operation("add_0").inputs == ("cast_0", "cast_1")
    assert traced.placements.keys() == {"alice", "b", "c", "shared"}


def test_a_long_chain_needs_no_recursion():
    chain = program(lambda x, y: {"z": functools.reduce(pm.add, [x] * 3000, y)}, a)
    assert len(text.read(text.write(pm.trace(chain))).operations) == 3005


def test_explain_lists_each_implicit_reveal_at_its_line():
    @pm.computation
    def leaky(x: pm.Argument(a, pm.float64), y: pm.Argument(b, pm.float64)):
        z = pm.add(pm.cast(x, FIXED, a), pm.cast(y, FIXED, b), rep)
        shown = pm.sum(z, placement=a)
        sent = pm.identity(x, c)
        return shown, sent, pm.sum(y, placement=b), pm.identity(pm.constant(X, placement=a), b)

    disclosures = pm.LocalMooseRuntime(ROLES).explain(leaky, {"x": X, "y": Y}).disclosures
    reveals = [(x.receivers, x.source.text[:4]) for x in disclosures if x.source.line]
    assert reveals == [(("a",), "show"), (("c",), "sent")]


@pytest.mark.parametrize(
    ("declared", "used"),
    [((14, 23), (14, 23)), ((24, 40), (24, 37)), ((46, 40), (24, 37)), ((0, 100), (1, 60))],
)
def test_a_type_is_mapped_to_one_that_fits(declared, used):
    assert fitting_type([pm.fixed(*declared), pm.float64]) == tc.fixed(*used)


@pytest.mark.parametrize("dtype", [pm.fixed(8, 27), pm.fixed(24, 40)], ids=str)
def test_the_integral_part_is_only_a_hint(dtype):
    x, y = np.array([1e8, -3e7]), np.array([2.5, 1000])
    products = program(lambda x, y: {"mul": (x + y) * y, "dot": x @ y}, rep, dtype)
    outputs = run(products, x=x, y=y)
    assert (outputs["mul"].tolist(), outputs["dot"]) == (((x + y) * y).tolist(), x @ y)
    sums = program(lambda x, y: {"add": x + y}, rep, dtype)
    assert run(sums, x=x * 1e7, y=y)["add"].tolist() == (x * 1e7 + y).tolist()
    with pytest.raises(tc.RangeError):
        run(products, x=x * 1e12, y=y * 1e12)


def test_what_moose_gets_wrong_is_right_or_refused():
    wide = program(lambda x, y: {"top": pm.argmax(x + y, 0, 300)}, rep)
    assert run(wide, x=-abs(np.arange(300.0) - 290), y=np.zeros(1))["top"] == 290
    with pytest.raises(tc.RangeError, match=r"divisor must not be zero(?s:.*)x / y"):
        run(program(lambda x, y: {"ratio": x / y}, rep), x=X, y=Y * (Y > 1))


@pytest.mark.parametrize(
    ("dtype", "beyond"),
    [(pm.int32, 2**40 + 5), (pm.uint64, -1), (pm.bool_, 2), (pm.float32, 1e300)],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_an_argument_of_another_dtype_must_fit(dtype, beyond):
    @pm.computation
    def echo(x: pm.Argument(a, dtype)):
        return pm.identity(x, a)

    assert run(echo, x=np.array([0, 1], type(beyond)))["output_0"].tolist() == [0, 1]
    with pytest.raises(tc.RangeError, match="values of x must fit"):
        run(echo, x=np.array([0, beyond]))


@pytest.mark.parametrize(
    ("error", "words", "mistake"),
    [
        (ValueError, "one type", lambda x: x + pm.cast(x, pm.float32)),
        (AttributeError, "pm.constant", lambda x: x + 1),
        (AttributeError, "pm.constant", lambda x: X * x),
        (TypeError, "placement", lambda x: pm.exp(x, placement="a")),
        (TypeError, "no sign", lambda x: -(x < x)),
        (TypeError, "pm.mux", lambda x: x if x < x else -x),
        (TypeError, "two ints", lambda x: pm.fixed(1.5, 2)),
        (ValueError, "list or tuple", lambda x: pm.add_n(x)),
        (ValueError, "not negative", lambda x: pm.reshape(x, [-1])),
        (ValueError, "slices", lambda x: x[0]),
        (ValueError, "float32 or float64", lambda x: pm.inverse(x)),
        (ValueError, "AES key", lambda x: pm.decrypt(x, x)),
        (ValueError, "contradicts", lambda x: pm.Argument(a, FIXED, pm.TensorType(pm.float64))),
        (AssertionError, "replicated", lambda x: pm.mux(x < x, x, x)),
        (AssertionError, "expression", lambda x: pm.ones([2], pm.float64)),
        (NotImplementedError, "complex", lambda x: pm.constant(np.ones(1, complex))),
        (RuntimeError, "each of 2 axes", lambda x: x[0:1]),
        (RuntimeError, "matmul", lambda x: x @ x),
        (RuntimeError, "cast the bool_", lambda x: pm.sum(x < x)),
        (RuntimeError, "needs a host", lambda x: pm.save("x", x, rep)),
        (RuntimeError, "no query", lambda x: pm.load("x", "{}", pm.float64)),
        (RuntimeError, "'d' is not one", lambda x: pm.identity(x, pm.host_placement("d"))),
    ],
)
def test_a_mistake_is_of_mooses_type_and_tercets(error, words, mistake):
    with pytest.raises(error, match=words) as caught:
        run(program(lambda x, y: {"z": mistake(x)}, a), x=X, y=Y)
    assert isinstance(caught.value, tc.TercetError)


def test_an_op_needs_a_placement():
    with pytest.raises(IndexError, match="no placement"):
        pm.constant(1.0)
