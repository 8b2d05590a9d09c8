"""Results do not depend on the number of threads, on other callers, or on a fork."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tercet as tc
from native import HOST, random_operands
from tercet.ir.errors import BytecodeError, InputError
from tercet.ir.types import UINT64
from tercet.kernels.ring_matmul import Matmul
from tercet.native.threads import Batch, thread_count
from tercet.vm.fibers import Switchboard
from tercet.vm.machine import Round

a, b, c = tc.hosts("a", "b", "c")


@tc.computation(on=tc.replicated(a, b, c), inputs={"x": a, "y": b})
def job(x, y):
    return tc.reveal(tc.relu(tc.narrow(x @ y, 1024)).sum(axis=0), to=c)


def job_is_exact(seed):
    """It is large enough for its loops, its product and its messages to be shared out."""
    random = np.random.default_rng(seed)
    x, y = random.integers(-8, 8, (340, 20)) / 8, random.integers(-8, 8, (20, 260)) / 8
    return np.array_equal(job(x, y), np.maximum(x @ y, 0).sum(axis=0))


def product_is_exact(seed):
    kernel = Matmul((2, 170, 20, 260), 64, (8, 8, 8))
    left, right, product = (
        np.append(x.view(UINT64), np.zeros(256, UINT64)) for x in random_operands(kernel, seed)
    )
    batch = Batch([(kernel.tuned(HOST), [x.ctypes.data for x in (left, right, product)])] * 20)
    batch.run()
    expected = left[:-256].reshape(2, 170, 20) @ right[:-256].reshape(2, 20, 260)
    return np.array_equal(product[:-256], expected.reshape(-1))


def output_of(script, threads):
    """In a process of its own, since a pool keeps the size that it was made with."""
    return subprocess.check_output(
        [sys.executable, "-c", f"from test_threads import *\n{script}"],
        cwd=Path(__file__).parent,
        env=os.environ | {"TERCET_THREADS": str(threads)},
        text=True,
        timeout=120,
    ).split()


@pytest.mark.parametrize("threads", [1, 3])
def test_results_are_exact_on_any_number_of_threads(threads):
    script = """
import threading
print(all(map(job_is_exact, range(3))), product_is_exact(0), threading.active_count())
"""
    assert output_of(script, threads) == ["True", "True", str(threads)]


def test_no_thread_sees_a_tree_that_another_is_making():
    script = """
from tercet.expr.tree import constant
sys.setswitchinterval(1e-6)
def widths(_):
    return {(constant(k) + 1).dtype.itemsize for k in range(5000)}
print(*set.union(*ThreadPoolExecutor(4).map(widths, range(4))))
"""
    assert output_of(script, 1) == ["8"]


@pytest.mark.parametrize("is_exact", [job_is_exact, product_is_exact])
def test_several_threads_may_call_at_once(is_exact):
    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(is_exact, range(12)))


def test_a_forked_child_gets_helpers_of_its_own():
    script = """
import signal, threading
job_is_exact(0)
if os.fork() == 0:
    signal.alarm(100)
    print(job_is_exact(1), threading.active_count(), product_is_exact(1))
    sys.exit()
print(os.wait()[1], job_is_exact(2))
"""
    assert output_of(script, 3) == ["True", "3", "True", "0", "True"]


def test_a_fork_during_another_threads_compile_leaves_a_child_that_can_compile():
    script = """
import signal, threading
from tercet.native import jit
from tercet.native.routine import Routine

started, forking = threading.Event(), threading.Event()
os.register_at_fork(before=forking.set)

def render(processor):
    started.set()
    forking.wait()
    return Routine(processor).text()

threading.Thread(target=jit.address_of, args=(render, HOST)).start()
started.wait()
if os.fork() == 0:
    signal.alarm(100)
    print(product_is_exact(0))
    sys.exit()
print(os.wait()[1])
"""
    assert output_of(script, 1) == ["True", "0"]


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5", "1025"])
def test_a_bad_thread_count_is_explained(text, monkeypatch):
    monkeypatch.setenv("TERCET_THREADS", text)
    with pytest.raises(InputError, match="TERCET_THREADS is a number"):
        thread_count()


def test_a_round_may_be_empty():
    fibers = {party: iter([Round({}, {})]) for party in "ab"}
    assert len(list(Switchboard().run(fibers))) == 1


def test_a_frame_of_the_wrong_size_is_not_delivered():
    sent, received = np.ones(9, np.uint8), np.zeros(9, np.uint8)
    rounds = {"a": Round({"b": [sent]}, {}), "b": Round({}, {"a": [received[:8]]})}
    with pytest.raises(BytecodeError, match="a does not send the frame that b expects"):
        list(Switchboard().run({party: iter([own]) for party, own in rounds.items()}))
    assert not received.any()
