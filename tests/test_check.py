import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import tercet as tc
from support import HOSTS, alice, bob, computation_of, run_proved
from tercet.api.check import ProbedRun
from tercet.ir.intervals import Interval
from tercet.protocols.rules import RULES

UNIT = 2.0**-30
X, Y = np.array([1.5, -2.25, 300.0]), np.array([0.5, 30.0, -4.0])


def line_of(report, text):
    (line,) = [line for line in report.lines if text in line.source.text]
    return line


def row_of(report, text):
    return next(row for row in str(report).splitlines() if text in row)


def nodes_of(compiled, op):
    return [node for graph in compiled.graph.graphs() for node in graph.nodes if node.op == op]


def descent(x, y):
    def step(i, w):
        margin = x * w
        return w - 0.001 * x * (tc.sigmoid(margin) - (y > 0))

    return tc.fori_loop(0, 5, step, np.zeros(3))


def test_range_and_error_of_each_line():
    def function(x, y):
        product = x * y
        tiny = product * 1e-10
        return np.maximum(tiny, 0) * 1e9 + 0

    report = computation_of(function, bounds=512).check(X, Y)
    product, restored = line_of(report, "x * y"), line_of(report, "1e9")
    assert (product.largest, product.proved, product.error) == (1200, 2**18, 0)
    assert (product.range_bits, product.lost_bits) == (np.log2(1200), 0)
    assert restored.error in (pytest.approx(0.075), pytest.approx(UNIT * 1e9 - 0.075))
    assert restored.lost_bits > 26 and restored.correct_bits == 0
    assert report.widest is product
    assert report.least_precise is restored
    assert row_of(report, "x * y").endswith("<-- most range")
    assert row_of(report, "1e9").endswith("<-- least precise")
    assert report.refusal is None


def test_the_error_is_that_of_the_results():
    x = np.array([0.1, 0.2, 0.7])
    report = computation_of(lambda x, y: x + y).check(x, Y)
    assert line_of(report, "x + y").error == np.abs(report.results - (x + Y)).max() > 0


def test_every_pass_of_nested_loops_is_compared():
    def function(x, y):
        def outer(carry, row):
            carry = tc.fori_loop(0, 2, lambda i, z: z * 2 + y[i], carry)
            return carry - row, carry

        _, rows = tc.scan(outer, x[0], np.concatenate([x, y])[[5, 0, 1]], reverse=True)
        return rows.T

    report, expected = computation_of(function).check(X, Y), function(X, Y)
    np.testing.assert_array_equal(report.results, expected)
    assert line_of(report, "z * 2").largest == np.abs(expected).max()
    assert [line.error for line in report.lines] == [0] * len(report.lines)


def test_hosts_steps_and_reveals_feed_the_comparison():
    @tc.computation(on=tc.replicated(*HOSTS), inputs={"x": alice, "y": bob})
    def job(x, y, offset):
        shown = tc.reveal(np.sort(x) * np.cos(y), to=bob)
        return tc.reveal(np.sin(shown) * x + offset, to=alice)

    report = job.check(X, Y, offset=3)
    expected = job.function(X, Y, 3)
    assert line_of(report, "np.sin").error == pytest.approx(np.abs(report.results - expected).max())


def test_a_comparison_that_differs_is_counted():
    report = computation_of(lambda x, y: x > y).check(Y + UNIT / 8, Y)
    assert line_of(report, "x > y").flipped == 3
    assert "3 flipped" in row_of(report, "x > y")


def test_an_array_that_changes_after_its_use():
    def function(x):
        weights = np.ones(3)
        product = x * weights
        weights[:] = 7
        return product

    assert line_of(computation_of(function).check(X), "x * weights").error == 0


def test_a_refused_run_shows_what_came_before_and_no_rubbish():
    def function(x, y):
        total = x + y

        def step(i, z):
            return z * z

        grown = tc.fori_loop(0, 9, step, total)
        return grown - y

    report = computation_of(function).check(X, Y)
    assert "tc.fori_loop" in report.refusal.source.text
    assert report.results is None
    assert line_of(report, "x + y").largest == 296
    assert line_of(report, "z * z").largest == 296**4
    assert not [line for line in report.lines if "grown - y" in line.source.text]
    assert "refused" in row_of(report, "tc.fori_loop")
    assert "Refused: a secret value must stay within 2^" in str(report)


def test_a_value_outside_its_domain_is_not_taken_for_a_large_one():
    def function(x, y):
        product = x * y
        return np.log(product) + 1

    report = computation_of(function).check(X, Y)
    assert line_of(report, "x * y") is report.widest
    assert "refused" in row_of(report, "np.log")
    assert "beyond" not in str(report)


def test_a_refused_input_shows_the_lines_before_it():
    @tc.computation(on=tc.replicated(*HOSTS), inputs={"x": alice, "y": tc.Input(bob, 1)})
    def job(x, y):
        square = tc.share(x) * x
        mixed = square + y
        return tc.reveal(mixed * 2, to=alice)

    report = job.check(X, Y)
    assert [line.largest for line in report.lines] == [90_000, 89_996]
    assert "the input 'y' of bob must lie within the bound 1" in str(report)


def test_a_program_without_secrets():
    report = tc.computation(on=alice, inputs={"x": alice})(lambda x: x * 2).check(X)
    np.testing.assert_array_equal(report.results, X * 2)
    assert "no secret was computed" in str(report)


def test_probes_change_no_message_and_no_guard():
    computation = computation_of(descent)
    probed = ProbedRun(computation, (X, Y), {}, tuned=False).plan.compiled
    usual = computation.prepare((X, Y), {})[0].compiled
    first, second = (
        [(node.params, node.size, node.source) for node in nodes_of(compiled, "send")]
        for compiled in (probed, usual)
    )
    assert first == second
    assert probed.circuit.guards == usual.circuit.guards != []


def test_no_other_run_has_probes():
    computation = computation_of(descent)
    probed = ProbedRun(computation, (X, Y), {}, tuned=False).plan.compiled
    assert nodes_of(probed, "probe")
    assert not nodes_of(computation.prepare((X, Y), {})[0].compiled, "probe")
    with pytest.raises(tc.TercetError, match="one process only"):
        _ = probed.digest


@pytest.mark.parametrize("tuned", [True, False])
def test_a_sound_program_keeps_its_proved_intervals(tuned):
    np.testing.assert_allclose(run_proved(descent, X, Y, tuned=tuned), descent(X, Y), atol=1e-6)


def test_a_wrong_proof_is_caught_on_the_pass_where_it_fails(monkeypatch):
    rule = RULES["add"]

    def too_hopeful(op, x, y):
        return replace(rule.lower(op, x, y), interval=Interval(0, 3 << 30))

    monkeypatch.setitem(RULES, "add", replace(rule, lower=too_hopeful))
    with pytest.raises(AssertionError, match=r"add at test_check.py:\d+, pass 2: 4294967296 is"):
        run_proved(lambda x: tc.fori_loop(0, 3, lambda i, z: z + 1, x), np.ones(2))


def test_only_discarded_elements_are_excused():
    def function(x, y):
        return np.where(x < 100, tc.narrow(x * y, 128) + 1, 0)

    np.testing.assert_array_equal(run_proved(function, X, Y), [1.75, -66.5, 0])
    assert line_of(computation_of(function).check(X, Y), "np.where").error == 0
    with pytest.raises(tc.RangeError):
        run_proved(function, X, Y * 2)


JOB = """\
import tercet as tc

alice, bob, carol = tc.hosts("alice", "bob", "carol")


@tc.computation(on=tc.replicated(alice, bob, carol), inputs={"x": alice, "y": bob})
def job(x, y, bound=2000):
    product = x * y
    return tc.reveal(tc.narrow(product, bound), to=alice)
"""


@pytest.mark.parametrize(("extra", "status"), [([], 0), (["bound=1"], 1)])
def test_the_command(tmp_path, extra, status):
    (tmp_path / "job.py").write_text(JOB)
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", Y)
    command = [sys.executable, "-m", "tercet", "check", "job.py:job", "x=x.npy", "y=y.npy", *extra]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, "")
    assert row_of(done.stdout, "product = x * y").split()[:3] == ["1.2e+03", "10.2", "48.0"]
    assert ("Refused" in done.stdout and "at job.py:9" in done.stdout) == bool(status)
