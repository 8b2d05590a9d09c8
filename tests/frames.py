"""Run functions of tables, and compare their results with pandas'."""

import functools
import inspect

import pandas as pd
import pytest

import tercet as tc
from support import HOSTS, carol, run_proved
from tercet.runtime.local import LocalParties

mpc = tc.replicated(*HOSTS)


@pytest.fixture(autouse=True)
def reference_kernels(monkeypatch):
    """These tables are so small that compiling kernels would take most of the time."""
    for module in "plan", "check":
        untuned = functools.partial(LocalParties, tuned=False)
        monkeypatch.setattr(f"tercet.api.{module}.LocalParties", untuned)


def job(function, owners=HOSTS, to=carol):
    """Its parameters go to the owners in turn, and its results are revealed."""

    def revealed(*args):
        return tc.reveal(function(*args), to=to)

    revealed.__signature__ = inspect.signature(function)
    inputs = dict(zip(revealed.__signature__.parameters, owners, strict=False))
    return tc.computation(on=mpc, inputs=inputs)(revealed)


def run(function, *frames):
    return job(function)(*frames)


def run_probed(function, *frames):
    return run_proved(job(function), *frames, tuned=False)


def require_same(table, expected, *, any_order=False):
    frames = [x.reset_index(drop=True) for x in (table.to_pandas(), expected)]
    if any_order:
        frames = [x.sort_values(list(x), ignore_index=True) for x in frames]
    pd.testing.assert_frame_equal(*frames, check_dtype=False, rtol=1e-7, atol=1e-7)
