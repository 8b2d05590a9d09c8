"""Inputs on which SPU 0.9.5, at its defaults, gives a wrong number and no error."""

import numpy as np
import pytest

import tercet as tc
from operations import CLOSE, DEFAULT, NARROW
from support import computation_of, run_unprobed

SALARIES = np.random.default_rng(0).normal(85_000, 20_000, 100_000).round()

pytestmark = pytest.mark.parametrize("dtype", [DEFAULT, NARROW], ids=["128", "64"])


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        pytest.param(lambda x: x.mean(), SALARIES, SALARIES.mean(), id="mean"),
        pytest.param(lambda x: x.std(), SALARIES, SALARIES.std(), id="std"),
        pytest.param(lambda x: np.sqrt(x), 132_000.0, 363.318042491699, id="sqrt"),
        pytest.param(lambda x: np.exp(x), 10.0, 22_026.465794806718, id="large exp"),
        pytest.param(lambda x: np.exp(x), -600.0, 0, id="small exp"),
        pytest.param(lambda x: tc.sigmoid(x), 600.0, 1, id="sigmoid"),
        pytest.param(
            lambda x: tc.softmax(x),
            [1.0, 2, -10_000],
            [1 / (1 + np.e), np.e / (1 + np.e), 0],
            id="softmax",
        ),
    ],
)
def test_the_answer_is_right(function, values, expected, dtype):
    bound = None if dtype == DEFAULT else 200_000  # The narrow type's own is 256.
    computation = computation_of(function, dtype=dtype, bounds=bound)
    result = run_unprobed(computation, values)
    assert np.all(np.abs(result - expected) <= CLOSE.allowed(expected, dtype))


@pytest.mark.parametrize(
    ("function", "value", "reason"),
    [
        (lambda x: 1 / x, 0.0, "a divisor must not be zero"),
        (lambda x: np.log(x), -1.0, "logarithm must be positive"),
        (lambda x: x + 1, np.nan, "NaN or infinity"),
    ],
)
def test_no_finite_answer_is_a_refusal(function, value, reason, dtype):
    with pytest.raises(tc.RangeError, match=reason):
        run_unprobed(computation_of(function, dtype=dtype), value)
