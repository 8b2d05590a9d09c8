"""Each party on its own, over TLS on loopback."""

import contextlib
import functools
import gc
import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import tercet as tc
from clusters import together, trial_cluster
from party_jobs import ONES, a, b, c, endless, everything, fit, mpc, product, score
from tercet.cli import app
from tercet.kernels import matching
from tercet.lattice.encryption.scheme import Exchange
from tercet.runtime.network import Cluster, Links

JOBS = Path(__file__).with_name("party_jobs.py")
EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "breast_cancer"
X, Y = np.array([1.5, -2, 3, 0.25]), np.array([4, 0.5, -1, 8])
OWN = {"a": {"x": X}, "b": {"y": Y}, "c": {}}


@pytest.fixture
def cluster(tmp_path):
    return trial_cluster(tmp_path, "abcde")


@pytest.fixture
def parties(cluster):
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(tc.Party(name, cluster, timeout=20)) for name in "abc"}


def run(parties, job, arguments, **jobs):
    return together(
        {n: lambda n=n: parties[n].run(jobs.get(n, job), **arguments.get(n, {})) for n in parties}
    )


def assert_works(parties):
    results = run(parties, product, OWN)
    assert results["a"]["a"].tolist() == (X * Y).tolist()
    assert results["a"]["c"] is results["c"]["a"] is None
    assert results["b"] == {"a": None, "c": None}
    assert results["c"]["c"] == X @ Y


def command(cluster, name, job, *words, **environment):
    out = cluster.parent / f"out-{name}"
    job = job if ":" in job else f"{JOBS}:{job}"
    words = ["run", job, *words, "--as", name, "--cluster", cluster, "--out", out]
    return subprocess.Popen(
        [sys.executable, "-m", "tercet", *map(str, words)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def assert_succeed(*processes):
    outputs = [process.communicate(timeout=120)[0] for process in processes]
    assert not any(process.returncode for process in processes), outputs


def written(cluster, name):
    return sorted(path.name for path in cluster.parent.glob(f"out-{name}/*"))


def result_of(cluster, name):
    return np.loadtxt(cluster.parent / f"out-{name}" / "result.csv", delimiter=",", skiprows=1)


def test_each_party_gets_only_its_own_results_with_fresh_keys(parties, monkeypatch):
    frames, exchange = [], Links.exchange

    def recorded(links, sends, receives):
        frames.extend(x.tobytes() for frame in sends.values() for x in frame if x.size > 8)
        exchange(links, sends, receives)

    monkeypatch.setattr(Links, "exchange", recorded)
    assert_works(parties)
    first, frames = set(frames), []
    assert_works(parties)
    assert first and frames and not first & set(frames)


def test_processes_with_different_processors_and_threads_work_together(cluster, tmp_path):
    x, y = np.random.default_rng(1).uniform(-1, 1, (2, 900, 20))
    np.save(tmp_path / "x.npy", x), np.save(tmp_path / "y.npy", y / 30)
    assert_succeed(
        command(cluster, "c", "everything", TERCET_WITHOUT="aes,vaes", TERCET_THREADS="1"),
        command(cluster, "b", "everything", f"y={tmp_path}/y.npy", TERCET_WITHOUT="avx512,vaes"),
        command(cluster, "a", "everything", f"x={tmp_path}/x.npy", TERCET_THREADS="3"),
    )
    np.testing.assert_allclose(result_of(cluster, "a"), everything.function(x, y / 30), atol=1e-6)
    assert written(cluster, "b") == written(cluster, "c") == []


def test_the_example_runs_as_three_commands(tmp_path):
    cluster, job = trial_cluster(tmp_path, ["clinic", "lab", "auditor"]), f"{EXAMPLE}/job.py:train"
    assert_succeed(
        command(cluster, "lab", job, f"b={EXAMPLE}/lab.csv"),
        command(cluster, "auditor", job),
        command(cluster, "clinic", job, f"a={EXAMPLE}/clinic.csv", f"y={EXAMPLE}/labels.csv"),
    )
    *columns, y = (
        np.loadtxt(EXAMPLE / f"{name}.csv", delimiter=",", skiprows=1)
        for name in ("clinic", "lab", "labels")
    )
    x, w = np.hstack(columns), np.zeros(30)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    for _ in range(100):
        w -= 0.5 * x.T @ (1 / (1 + np.exp(-x @ w)) - y) / len(y)
    np.testing.assert_allclose(result_of(cluster, "clinic"), w, rtol=0, atol=1e-5)
    assert written(cluster, "lab") == written(cluster, "auditor") == []


def test_commands_keep_a_secret_and_use_it_later(cluster, tmp_path):
    np.save(tmp_path / "x.npy", X), np.save(tmp_path / "y.npy", Y)
    own = {"a": [f"x={tmp_path}/x.npy"], "b": [f"y={tmp_path}/y.npy"], "c": []}
    assert_succeed(*(command(cluster, name, "fit", *own[name]) for name in "abc"))
    assert [written(cluster, name) for name in "abc"] == [[f"w.{name}.kept"] for name in "abc"]
    assert_succeed(*(command(cluster, n, "show", f"w={cluster.parent}/out-{n}/w") for n in "abc"))
    assert result_of(cluster, "c").tolist() == (X * Y).tolist()


def test_an_input_that_fails_its_check_never_leaves_its_owner(parties, monkeypatch):
    senders, exchange = set(), Links.exchange

    def recorded(links, sends, receives):
        if sends:
            senders.add(links)
        exchange(links, sends, receives)

    monkeypatch.setattr(Links, "exchange", recorded)
    errors = run(parties, product, OWN | {"b": {"y": Y * 100}})
    assert all(isinstance(error, tc.RangeError) for error in errors.values())
    assert parties["b"].main._links not in senders
    assert_works(parties)
    assert parties["b"].main._links in senders


def at_once(x, y):
    return tc.reveal(x, to=c), tc.reveal(x + y, to=b)


def a_round_later(x, y):
    return tc.reveal(x, to=c), tc.reveal(x * y, to=a)


def after_a_loop(x, y):
    return at_once(*tc.fori_loop(0, 3, lambda i, z: (z[0] + 1, z[1] + 1), (x - 3, y)))


def in_a_loop(x, y):
    return tc.scan(lambda total, z: (total, at_once(z[0], tc.narrow(z[1], 100))), 0, (x, y))[1]


def after_a_while_loop(x, y):
    y = tc.while_loop(lambda z: z[0] > 1, lambda z: tc.narrow(z, 100) / 2, y)
    return at_once(tc.while_loop(lambda z: z[0] > 2, lambda z: z - 1, x), y)


@pytest.mark.parametrize(
    "function", [at_once, a_round_later, after_a_loop, in_a_loop, after_a_while_loop]
)
def test_no_reveal_overtakes_an_owners_refusal(parties, monkeypatch, function):
    """To show x to c, a needs nothing from b."""
    sent, exchange = bytearray(), Links.exchange

    def recorded(links, sends, receives):
        sent.extend(b"".join(sends.get("c", ())))
        exchange(links, sends, receives)

    monkeypatch.setattr(Links, "exchange", recorded)
    job = tc.computation(on=mpc, inputs=product.inputs)(function)
    errors = run(parties, job, OWN | {"b": {"y": np.array([1, 2, 1e9, 3])}})
    assert all(isinstance(error, tc.RangeError) for error in errors.values()), errors
    assert X[2].tobytes() not in sent
    assert run(parties, job, OWN)["c"][0].tolist() == X.tolist()
    assert X[2].tobytes() in sent


def spied(monkeypatch, home, name):
    calls, function = [], getattr(home, name)

    @functools.wraps(function)
    def spy(*args):
        calls.append(name)
        return function(*args)

    monkeypatch.setattr(home, name, spy)
    return calls


def test_no_encrypted_reply_overtakes_a_refusal(parties, monkeypatch):
    decryptions = spied(monkeypatch, Exchange, "decrypt")

    @tc.computation(on=tc.encrypted(a, b), inputs={"x": a, "y": b, "consent": c})
    def job(x, y, consent):
        tc.require(consent, "there is no consent")
        return tc.reveal(x @ y, to=a)

    errors = run(parties, job, OWN | {"c": {"consent": np.False_}})
    assert all(isinstance(error, tc.RangeError) for error in errors.values()), errors
    assert not decryptions
    assert run(parties, job, OWN | {"c": {"consent": np.True_}})["a"] == X @ Y
    assert decryptions


def test_no_join_overtakes_a_verdict(parties, monkeypatch):
    counts = spied(monkeypatch, matching, "count")

    @tc.computation(on=mpc, inputs={"left": a, "right": b})
    def job(left, right):
        tc.require(left["x"].sum() + right["y"].sum() > 0, "the total must be positive")
        return tc.reveal(tc.join(left, right, on="id")["y"].sum(), to=a)

    def joined(y):
        left, right = (pl.DataFrame({"id": range(4), **column}) for column in ({"x": X}, {"y": y}))
        return run(parties, job, {"a": {"left": left}, "b": {"right": right}})

    assert all(isinstance(error, tc.RangeError) for error in joined(-Y).values())
    assert not counts
    assert joined(Y)["a"] == Y.sum()
    assert counts


@pytest.mark.parametrize(("x", "y", "owner"), [(X, Y * 100, "b"), (X * 1e4, Y, None)])
def test_a_refusal_reaches_all_without_a_value(parties, x, y, owner):
    errors = run(parties, product, {"a": {"x": x}, "b": {"y": y}})
    assert all(isinstance(error, tc.RangeError) for error in errors.values()), errors
    if owner:
        assert "bound" in str(errors[owner])
        assert all(f"refused at {owner}" in str(errors[name]) for name in "ac")
    assert_works(parties)


def test_a_mismatch_stops_all_and_says_what_differs(parties):
    errors = run(parties, product, OWN | {"c": {"factor": 2}})
    for error in errors.values():
        assert isinstance(error, tc.PeerError)
        assert "the argument factor is" in str(error)

    @tc.computation(on=mpc, inputs=product.inputs)
    def altered(x, y, factor=1):
        return tc.reveal(y, to=c)

    altered.name = product.name
    errors = run(parties, product, OWN, c=altered)
    assert all("the code of the job" in str(error) for error in errors.values()), errors
    assert_works(parties)


def test_shapes_that_do_not_fit_stop_all(parties):
    errors = run(parties, product, OWN | {"b": {"y": np.ones(3)}})
    assert all(isinstance(error, tc.TraceError | tc.PeerError) for error in errors.values())
    assert any("broadcast" in str(error) for error in errors.values())
    assert_works(parties)


@pytest.mark.parametrize("shape", [(10**6,), (300, 1)])
def test_a_party_refuses_more_memory_than_its_limit(parties, shape):
    parties["c"].memory_limit = 2**20
    errors = run(parties, product, {"a": {"x": np.zeros(shape)}, "b": {"y": np.zeros(shape[0])}})
    assert "over the limit of 1 MiB" in str(errors["c"])
    assert all(isinstance(errors[n], tc.PeerError) and errors[n].party == "c" for n in "ab"), errors
    assert_works(parties)


def test_a_local_mistake_is_named_before_anything_is_sent(parties):
    for arguments, cause in [
        ({"x": X, "y": Y}, "gives only its own"),
        ({}, "a value for: x"),
        ({"x": X, "other": 1}, "unexpected keyword"),
        ({"x": ["text"]}, "must hold booleans"),
    ]:
        with pytest.raises(tc.InputError, match=cause):
            parties["a"].run(product, **arguments)
    assert_works(parties)


def test_mirrored_inputs_must_be_equal(parties):
    @tc.computation(on=mpc, inputs={"m": tc.mirrored(a, b, c), "y": b})
    def job(m, y):
        return tc.reveal(tc.share(y) * np.exp2(m), to=a)

    arguments = {"a": {"m": 2.0}, "b": {"m": 2.0, "y": Y}, "c": {"m": 2.0}}
    assert run(parties, job, arguments)["a"].tolist() == (4 * Y).tolist()
    errors = run(parties, job, arguments | {"c": {"m": 3.0}})
    assert all(isinstance(error, tc.PeerError) for error in errors.values())
    assert "different values for the input 'm'" in str(errors["c"])


def test_train_today_and_score_tomorrow_for_outsiders(parties, cluster, tmp_path):
    today, again = (run(parties, fit, OWN) for _ in range(2))
    for name, result in today.items():
        assert result["w"].owners == [name]
        result["w"].save(tmp_path / name)
    arguments = {name: {"w": tc.Kept.load(tmp_path / name)} for name in "abc"} | {
        "d": {"rows": np.eye(4)}
    }
    with tc.Party("d", cluster) as owner, tc.Party("e", cluster) as receiver:
        results = run(parties | {"d": owner, "e": receiver}, score, arguments)
        assert results.pop("e").tolist() == (X * Y).tolist()
        assert set(results.values()) == {None}
        errors = run(parties | {"d": owner}, score, arguments | {"b": again["b"]})
    assert all(isinstance(error, tc.PeerError) for error in errors.values())
    assert "parts that different runs kept" in str(errors["a"])


@pytest.mark.parametrize(
    ("culprit", "fault", "words"),
    [
        ("a", "SIGKILL", "a closed its link"),
        ("c", "SIGKILL", "c closed its link"),
        ("b", "SIGINT", "b was interrupted"),
        ("c", "SIGSTOP", "c has been silent"),
        ("a", "cut", "a closed its link"),
        ("b", "frame", "b sent a frame that the program does not expect"),
        ("c", "bytes", "c sent bytes that fail the checks of TLS"),
    ],
)
def test_a_party_that_fails_in_a_run_is_named_and_the_next_run_works(
    cluster, culprit, fault, words
):
    misbehaving = [sys.executable, JOBS, cluster, culprit, fault]
    process = subprocess.Popen(misbehaving, stderr=subprocess.DEVNULL)
    with process, contextlib.ExitStack() as stack:
        stack.callback(process.kill)
        parties = {
            name: stack.enter_context(tc.Party(name, cluster, timeout=100))
            for name in "abc"
            if name != culprit
        }

        def play(name):
            def shorten(done, total):  # Only now, so that it need not cover anyone's start.
                endpoint.timeout = 1.5 if fault == "SIGSTOP" else 600

            endpoint = parties[name]._endpoint
            try:
                parties[name].main.run(endless, ONES[name], shorten)
            finally:
                endpoint.timeout = 100

        errors = together({name: lambda name=name: play(name) for name in parties})
        assert all(isinstance(error, tc.PeerError) for error in errors.values()), errors
        assert {error.party for error in errors.values()} == {culprit}, errors
        assert any(words in str(error) for error in errors.values()), errors
        process.kill(), process.wait()
        assert_works(parties | {culprit: stack.enter_context(tc.Party(culprit, cluster))})


def test_commands_name_a_party_that_dies_and_write_nothing(cluster, tmp_path):
    np.save(tmp_path / "ones.npy", np.ones(4))
    survivors = [command(cluster, "a", "endless", f"x={tmp_path}/ones.npy")]
    survivors.append(command(cluster, "c", "endless"))
    subprocess.run([sys.executable, JOBS, cluster, "b", "SIGKILL"], capture_output=True)
    for process in survivors:
        output = process.communicate(timeout=120)[0]
        assert (process.returncode, output[:9]) == (1, "Error: b "), output
    assert written(cluster, "a") == written(cluster, "c") == []


def test_a_party_that_never_starts_is_named_and_nothing_is_left_behind(cluster, tmp_path):
    (tmp_path / "x.csv").write_text("x\n1\n")
    before = set(threading.enumerate())
    words = ["run", f"{JOBS}:product", f"x={tmp_path}/x.csv", "--out", tmp_path / "out"]
    words += ["--as", "a", "--cluster", cluster, "--timeout", 0.5]
    result = CliRunner().invoke(app, list(map(str, words)))
    assert result.exit_code == 1
    assert result.output.startswith("Error: b ")
    assert not (tmp_path / "out").exists()
    assert set(threading.enumerate()) <= before
    socket.create_server(Cluster.load(cluster).members["a"].address).close()


def test_a_mistyped_name_is_named(cluster, tmp_path):
    words = [
        "run",
        f"{JOBS}:product",
        "x=x.csv",
        "--out",
        tmp_path,
        "--as",
        "A",
        "--cluster",
        cluster,
    ]
    assert "but not 'A'" in CliRunner().invoke(app, list(map(str, words))).output


def test_a_slow_party_is_not_dropped(cluster):
    with contextlib.ExitStack() as stack:
        parties = {name: stack.enter_context(tc.Party(name, cluster, timeout=1)) for name in "abc"}
        calls = {name: lambda name=name: parties[name].run(product, **OWN[name]) for name in "ac"}
        calls["b"] = lambda: parties["b"].main.run(
            product, OWN["b"], approve=lambda _: time.sleep(2)
        )
        assert together(calls)["c"] == {"a": None, "c": X @ Y}


def test_rubbish_in_the_set_up_is_a_peer_error(parties, monkeypatch):
    generator, swap, sabotage = random.Random(4), Links.swap, {}
    junk = [
        None,
        -1,
        2**70,
        1.5,
        "\x1b[2J",
        [],
        {},
        [[]],
        ["float64", [-1], None],
        ["object", [], None],
    ]

    def mutated(value):
        if isinstance(value, dict | list) and value and generator.random() < 0.85:
            key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
            value[key] = mutated(value[key])
            return value
        return generator.choice(junk)

    def damaging(links, messages):
        if links is parties["b"].main._links and sabotage.pop(b'"nonce"' in messages["a"], None):
            data = json.dumps(mutated(json.loads(messages["a"]))).encode()
            messages = dict.fromkeys(
                messages, generator.choice([data] * 8 + [data[:-1], b"[" * 10**5])
            )
        return swap(links, messages)

    monkeypatch.setattr(Links, "swap", damaging)
    stopped = 0
    for trial in range(40):
        sabotage[trial % 2 == 0] = True
        results = run(parties, product, OWN)
        stopped += isinstance(results["a"], Exception)
        for result in results.values():
            assert isinstance(result, dict | tc.TercetError), repr(result)
            assert "\x1b" not in str(result)
    assert stopped > 15
    assert_works(parties)


def test_a_thousand_runs_take_no_more_memory(parties):
    def repeat(count):
        def runs(name):
            return all(parties[name].run(product, **OWN[name]) for _ in range(count))

        assert set(together({n: lambda n=n: runs(n) for n in parties}).values()) == {True}
        gc.collect()
        # Python's cache of attribute look-ups keeps up to 4,096 stale names alive.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return sys.getallocatedblocks(), len(os.listdir("/dev/fd")), threading.active_count()

    (blocks, *handles), (later, *later_handles) = repeat(50), repeat(1000)
    assert later - blocks < 200  # One object for each run would be 1,000.
    assert later_handles == handles
