"""When `tc.cond` computes both sides, only the checks of the one that is taken count."""

import numpy as np
import pytest

import tercet as tc
from support import HOSTS, alice, bob, run_proved
from tercet.runtime.local import LocalParties

GOOD, BAD = np.array([1.0, 2.0, 0.5]), np.array([1000.0, 0.0, -3.0])


def required(x):
    tc.require(np.log(tc.share(x)).sum() < 1, "the logarithms must be small")
    return x[0]


def required_at_its_host(x):
    with alice:
        tc.require(x > 0, "every value must be positive")
    return tc.share(x)[0]


def in_a_branch(x):
    return tc.cond(tc.share(x)[0] > 0, lambda: (1 / tc.share(x)).max(), lambda: x[0])


SIDES = {
    "narrow": lambda x: tc.narrow(tc.share(x), 2).sum(),
    "narrow at its host": lambda x: tc.share(tc.narrow(x, 2)).sum(),
    "domain": lambda x: np.sqrt(tc.share(x)).min(),
    "NaN at its host": lambda x: tc.share(np.sqrt(x)).sum(),
    "NaN as its result": lambda x: np.sqrt(x[2]),
    "index": lambda x: tc.share(x)[tc.share(x)[0].astype(int)],
    "integer": lambda x: tc.share(x).astype(np.int8).cumsum()[1] * 1.0,
    "matrix": lambda x: np.linalg.inv(tc.share(x)[1:2, None])[0, 0],
    "carry": lambda x: tc.fori_loop(0, 3, lambda i, z: z * z, tc.share(x)[0]),
    "requirement": required,
    "requirement at its host": required_at_its_host,
    "branch": in_a_branch,
}


def branching(side, flag=tc.share):
    @tc.computation(
        on=tc.replicated(*HOSTS, tc.fixed(11, 16, ring=64)), inputs={"x": alice, "p": bob}
    )
    def run(x, p):
        return tc.reveal(tc.cond(flag(p), side, lambda x: -x[0], x), to=bob)

    return run


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("side", SIDES.values(), ids=SIDES)
def test_a_check_counts_only_in_the_side_that_is_taken(side):
    plan, _ = branching(side).prepare((GOOD, True), {})
    parties = LocalParties(plan.compiled, tuned=False)

    def run(x, p):
        return plan.results(parties.run({"x": x, "p": np.array(p)}))

    assert run(GOOD, True) == pytest.approx(side(GOOD), abs=1e-3)
    assert run(BAD, False) == -1000
    with pytest.raises(tc.RangeError):
        run(BAD, True)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_compiled_kernels_share_a_nan_that_does_not_count():
    assert branching(SIDES["NaN at its host"])(BAD, False) == -1000


def test_check_ignores_the_rubbish_of_a_side_that_is_not_taken():
    def side(x):
        return SIDES["carry"](x) + SIDES["narrow"](x)

    assert run_proved(branching(side, np.copy), BAD, False, tuned=False) == -1000


@pytest.mark.parametrize(
    "function",
    [
        lambda x, p: tc.cond(p, lambda: tc.narrow(x, 2).sum(), x.sum) + tc.narrow(x, 2)[0],
        lambda x, p: tc.cond(p, lambda: tc.narrow(x, 2).sum(), lambda: tc.narrow(x, 2).max()),
        lambda x, p: np.where(p, tc.fori_loop(0, 2, revealing, x).sum(), 0),
    ],
)
def test_what_is_also_used_outside_the_side_is_still_checked(function):
    with pytest.raises(tc.RangeError, match="narrow"):
        run_proved(function, BAD, False, tuned=False)


def revealing(i, x):
    return tc.narrow(x, 2) + tc.reveal(x[0], to=bob)


def test_a_guard_in_a_side_proves_nothing_outside_it():
    def function(x, p):
        return tc.cond(p, lambda: tc.narrow(x, 2).sum(), x.sum), x > 0, x * x

    total, positive, squares = run_proved(function, BAD, False, tuned=False)
    assert total == BAD.sum() and list(positive) == list(BAD > 0) and list(squares) == list(BAD**2)
