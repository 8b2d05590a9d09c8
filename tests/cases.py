"""Compare many small NumPy expressions with NumPy itself, all in one computation."""

import functools
import inspect

import numpy as np
import pytest

import tercet as tc
from support import HOSTS, alice, computation_of, run_proved

PLACES = ["secret", "host"]


def sample(kind, shape, seed=0):
    """Floats are multiples of 1/8, so that every type holds them and their products exactly."""
    whole = np.random.default_rng(seed).integers(-40, 40, shape)
    return {"float": whole / 8, "integer": whole.astype(np.int32), "boolean": whole > 0}[kind]


def with_signature(function, names):
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    function.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in names])
    return function


def at_host(function):
    """A computation in which Alice owns every input."""
    inputs = dict.fromkeys(inspect.signature(function).parameters, alice)
    return tc.computation(on=tc.replicated(*HOSTS), inputs=inputs)(function)


def evaluated(case, arrays):
    """A case is an expression, or statements that leave their answer in the copies they change."""
    names = {name: x.copy() for name, x in arrays.items()}
    try:
        code = compile(case, case, "eval")
    except SyntaxError:
        exec(case, {"np": np, "tc": tc}, names)
        return list(names.values())
    return eval(code, {"np": np, "tc": tc, **names})


def agree(cases, arrays, place="secret", units=0, dtype=None, **settings):
    """Each case gives NumPy's shapes, dtypes and values, within `units` of the last place."""

    def function(*args):
        return [evaluated(case, dict(zip(arrays, args, strict=True))) for case in cases]

    function = with_signature(function, arrays)
    on_secrets = functools.partial(computation_of, dtype=dtype, **settings)
    computation = at_host(function) if place == "host" else on_secrets(function)
    results = run_proved(computation, *arrays.values(), tuned=False)
    tolerance = units * 2.0 ** -(dtype.fractional if dtype else 30)
    for case, result, expected in zip(cases, results, function(*arrays.values()), strict=True):
        _require_close(case, result, expected, tolerance)


def _require_close(case, result, expected, tolerance):
    if isinstance(expected, list | tuple):
        for pair in zip(result, expected, strict=True):
            _require_close(case, *pair, tolerance)
        return
    result, expected = np.asarray(result), np.asarray(expected)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype), case
    if expected.dtype.kind == "f":
        errors = np.abs(result - expected) / np.maximum(1, np.abs(expected))
        assert np.all(errors <= tolerance), f"{case}: {result} is not {expected}"
    else:
        assert np.array_equal(result, expected), f"{case}: {result} is not {expected}"


def refused(case, arrays, match):
    """The case is a TraceError on secrets."""

    def function(*args):
        return evaluated(case, dict(zip(arrays, args, strict=True)))

    function = with_signature(function, arrays)
    with pytest.raises(tc.TraceError, match=match):
        computation_of(function).explain(*arrays.values())


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]
