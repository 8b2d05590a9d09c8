"""Right or refused, on random programs. TERCET_TEST_PROGRAMS=100 searches further."""

import os
from dataclasses import replace
from fractions import Fraction
from random import Random

import pytest
from hypothesis import HealthCheck, given, note, seed, settings
from hypothesis import strategies as st

import tercet as tc
from random_operations import EXACT, FUNCTIONS, PRODUCTS, WHOLE
from random_programs import Program
from support import HOSTS, computation_of, run_proved, run_unprobed
from tercet.ir.intervals import around_zero
from tercet.protocols.rules import RULES

TYPES = [
    tc.fixed(24, 30),
    tc.fixed(1, 60),
    tc.fixed(59, 2),
    tc.fixed(30, 31),
    tc.fixed(13, 16, ring=64),
    tc.fixed(2, 27, ring=64),
    tc.fixed(28, 1, ring=64),
]
FAMILIES = {
    "arithmetic": EXACT + 3 * PRODUCTS,
    "functions": EXACT + PRODUCTS + 2 * FUNCTIONS,
    "whole numbers": EXACT + PRODUCTS + 2 * WHOLE,
}
OWNERS = [HOSTS, HOSTS[::-1], (HOSTS[1], *tc.hosts("outsider"))]
PROGRAMS = int(os.environ.get("TERCET_TEST_PROGRAMS", "4"))


def assert_right_or_refused(program, owners):
    computation = computation_of(
        program.function(), dtype=program.fixed, bounds=program.bounds, owners=owners
    )
    expected = [program.values[name] for name in program.results]
    for run in lambda *args: run_proved(*args, tuned=False), run_unprobed:
        try:
            results = run(computation, *program.inputs.values())
        except tc.RangeError:
            if not program.may_be_refused:
                raise
            continue
        for result, value in zip(results, expected, strict=True):
            assert result.dtype == value.dtype
            for number, cell in zip(result.tolist(), value.cells, strict=True):
                rounding = Fraction(abs(number)) / 2**52 * (value.dtype.kind == "f")  # To float64.
                allowed = cell + around_zero(rounding)
                assert allowed.low <= number <= allowed.high, (
                    f"{number} is not within {float(cell.low)} to {float(cell.high)}"
                )


@pytest.mark.parametrize("fixed", TYPES, ids=str)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("tame", [True, False], ids=["in range", "any range"])
def test_right_or_refused(fixed, family, tame):
    count = PROGRAMS * (4 if family == "arithmetic" else 1)  # Its programs are far smaller.

    @seed(f"{fixed} {family} {tame}")
    @settings(
        max_examples=count, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.randoms(use_true_random=True), st.sampled_from(OWNERS))
    def search(random, owners):
        program = Program(random, fixed, FAMILIES[family], tame=tame)
        note(f"{program}\ninputs: {program.inputs}\nbounds: {program.bounds}")
        assert_right_or_refused(program, owners)

    search()


def test_the_search_finds_a_product_that_is_three_units_off(monkeypatch):
    rule = RULES["multiply"]

    def faulty(op, x, y):
        product = rule.lower(op, x, y)
        return product + product.public(op.trio, 3, op.trio.fixed.fractional)

    monkeypatch.setitem(RULES, "multiply", replace(rule, lower=faulty))
    with pytest.raises(AssertionError, match="is not within"):
        for number in range(20):
            assert_right_or_refused(Program(Random(number), TYPES[0], PRODUCTS, tame=True), HOSTS)
