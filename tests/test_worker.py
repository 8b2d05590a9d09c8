"""Workers in processes of their own on loopback, and their callers."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from typer.testing import CliRunner

import tercet as tc
from tercet.cli import app
from tercet.runtime.files import read_array
from tercet.runtime.network import Cluster, server_name
from tercet.worker import Client, State, WorkerError
from tercet.worker.credentials import Credentials, certificate_of, worker_address

STORED = Path(__file__).with_name("stored") / "worker-1"
X, Y = np.array([1.5, -2, 3, 0.25]), np.array([4, 0.5, -1, 8])
JOBS = """
import tercet as tc

a, b, c, d = tc.hosts(*"abcd")
mpc = tc.replicated(a, b, c)
job = tc.computation(on=mpc, inputs={"x": a, "y": tc.Input(b, bound=100)})

@job
def product(x, y, factor=1):
    z = x * y * factor
    return {"z": tc.reveal(z, to=a), "total": tc.reveal(z.sum(), to=c), "w": tc.keep(z)}

@job
def endless(x, y, factor=1):
    return tc.reveal(tc.fori_loop(0, 10**9, lambda i, z: z * y / 8, x), to=a)

@job
def outside(x, y, factor=1):
    return tc.reveal(x + y, to=d)

@job
def raises(x, y, factor=1):
    raise ValueError(f"31337 in {__file__}")

@job
def labelled(x, y, factor=1):
    return tc.reveal(tc.concat([x, y]).group_by("team", categories=["=n", "s"]).max(), to=a)

@tc.computation(on=mpc, inputs={"w": mpc})
def reopen(w, factor=1):
    return tc.reveal(w, to=a)
"""


def tercet(*words):
    return CliRunner().invoke(app, list(map(str, words)))


class Site:
    """Four operators' folders, and the keys of their callers."""

    def __init__(self, folder):
        self.folder, self.cluster, self.workers = folder, folder / "cluster.toml", {}
        with contextlib.ExitStack() as stack:
            held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
            free = [f"127.0.0.1:{listener.getsockname()[1]}" for listener in held]
        tercet("init", folder, *(f"{name}={free.pop()}" for name in "abcd"))
        for caller in "analyst", "intern", "rival", "stranger", "careless":
            tercet("keygen", caller, "--out", folder)
        (folder / "careless.key").chmod(0o644)
        text = self.cluster.read_text()
        for name in "abcd":
            text = text.replace(f".{name}]\n", f'.{name}]\nworker = "{free.pop()}"\n')
            (folder / name).mkdir()
            (folder / name / "jobs.py").write_text(JOBS)
        self.cluster.write_text(text)
        np.save(folder / "x.npy", X)
        np.save(folder / "y.npy", Y)
        np.save(folder / "large.npy", Y + 31337)
        (folder / "broken.csv").write_text("y\n1\nsecret31337\n")
        for job in "product", "endless", "outside", "raises":
            self.install(job, job)
        self.install("large", "product", b='y = "../large.npy"')
        self.install("broken", "product", b='y = "../broken.csv"')
        self.install("reopen", "reopen", **dict.fromkeys("abc", 'w = "w"'))
        self.install("delivered", "outside", d="")
        (folder / "teams.csv").write_text("team;note;pay\n=n;5 or 6;1,5\n=n;7;2,5\n")
        choice = '"../teams.csv:team,pay"'
        self.install("labelled", "labelled", a=f"x = {choice}", b=f"y = {choice}")
        self.install("differs", "product")
        self.edit("b", "differs", "{ min = 1, max = 20 }", "3")
        self.edit("c", "product", "max = 20", "max = 9")
        self.edit("b", "endless", "intern.crt", "b.crt")

    def install(self, job, function, **inputs):
        for name, line in {"a": 'x = "../x.npy"', "b": 'y = "../y.npy"', "c": "", **inputs}.items():
            (self.folder / name / f"{job}.toml").write_text(
                f'version = 1\ncomputation = "jobs.py:{function}"\n[inputs]\n{line}\n'
                "[arguments]\nfactor = { min = 1, max = 20 }\n"
                '[callers.analyst]\ncertificate = "../analyst.crt"\n'
                f"results = {json.dumps(name != 'c')}\n"
                '[callers.intern]\ncertificate = "../intern.crt"\n'
                '[callers.rival]\ncertificate = "../rival.crt"\n'
            )

    def edit(self, party, job, old, new):
        path = self.folder / party / f"{job}.toml"
        path.write_text(path.read_text().replace(old, new))

    def start(self, names):
        for name in names:
            # The timeout is so long that a party left waiting would fail the test.
            words = f"worker --as {name} --cluster cluster.toml --jobs {name} --timeout 600"
            self.workers[name] = subprocess.Popen(
                [sys.executable, "-m", "tercet", *words.split(), "--concurrency=2", "--grace=1"],
                cwd=self.folder,
                stdout=subprocess.PIPE,
                text=True,
            )
        for name in names:
            with self.workers[name].stdout as output:
                assert output.readline().startswith(f"{name} serves")

    def call(self, *words, caller="analyst"):
        return tercet(*words, "--as", caller, "--cluster", self.cluster)

    def log(self, party, run):
        lines = (self.folder / party / "log.jsonl").read_text().splitlines()
        return [entry for entry in map(json.loads, lines) if entry.get("run") == run]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    try:
        site.start("abcd")
        yield site
    finally:
        for process in site.workers.values():
            process.kill()
            process.wait()


@pytest.fixture
def client(site):
    with Client("analyst", site.cluster) as client:
        yield client


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_all_end(client, job):
    eventually(lambda: all(status.state.is_final for status in client.status(job)))


def assert_works(client, factor=1):
    results = client.submit("product", factor=factor).results()
    assert results["a"]["z"].tolist() == (X * Y * factor).tolist()


def under_way(client):
    run = client.submit("endless")
    eventually(lambda: all(status.rounds[0] for status in client.status("endless", run.name)))
    return run


@contextlib.contextmanager
def channel(site, caller):
    cluster = Cluster.load(site.cluster)
    tls = Credentials.load(cluster, caller, None).for_client(certificate_of(cluster, "a"))
    options = [("grpc.ssl_target_name_override", server_name("a")), ("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(worker_address(cluster, "a"), tls, options) as opened:
        yield opened


def test_a_table_reaches_the_caller_with_its_labels(site, tmp_path):
    result = site.call("submit", "labelled", "--out", tmp_path)
    assert result.exit_code == 0, result.output
    assert [x.name for x in tmp_path.iterdir()] == ["a"]
    assert (tmp_path / "a/result.csv").read_text() == "team,pay\n'=n,2.5\ns,\n"


def test_results_stay_with_their_receiver_unless_it_names_the_caller(site, tmp_path):
    result = site.call("submit", "product", "factor=2", "--out", tmp_path)
    assert result.exit_code == 0, result.output
    run = result.output.split()[4]
    assert [x.relative_to(tmp_path).as_posix() for x in tmp_path.rglob("*")] == ["a", "a/z.csv"]
    assert read_array(tmp_path / "a/z.csv").tolist() == (2 * X * Y).tolist()
    assert read_array(site.folder / "c/results/product" / run / "total.csv") == 2 * X @ Y
    assert (site.folder / "c/results").stat().st_mode & 0o777 == 0o700
    assert site.call("status", "product", run).output == f"{run}\n  a: done\n  b: done\n  c: done\n"


def test_the_worker_itself_refuses_to_hand_over_results(site):
    with Client("intern", site.cluster) as client:
        run = client.submit("product")
        assert run.results() == {}
        run.sharing = ["a"]
        with pytest.raises(WorkerError, match="a: the results stay with their receiver"):
            run.results()


def test_a_kept_secret_is_never_fetched_and_serves_a_later_job(site, client):
    run = client.submit("product")
    assert run.results()["b"] == {"z": None, "total": None, "w": None}
    for name in "abc":
        folder = site.folder / name
        shutil.copy(folder / "results/product" / run.name / f"w.{name}.kept", folder)
    assert client.submit("reopen").results()["a"].tolist() == (X * Y).tolist()


def test_a_receiver_that_does_not_compute_takes_part(client):
    assert client.submit("delivered").results()["d"].tolist() == (X + Y).tolist()


def test_the_log_has_the_job_digest_caller_and_disclosures(site, client):
    run = client.submit("product", factor=2)
    run.results()
    exec(JOBS, jobs := {})
    explanation = jobs["product"].explain(X, Y, 2)
    started, *_ = entries = site.log("a", run.name)
    assert (started["job"], started["caller"]) == ("product", "analyst")
    assert (started["digest"], started["arguments"]) == (explanation.digest, {"factor": 2})
    assert [(tuple(x["to"]), x["what"]) for x in started["disclosures"]] == [
        x[:2] for x in explanation.disclosures
    ]
    stored = map(json.loads, (STORED / "log.jsonl").read_text().splitlines())
    for entry, earlier in zip(entries, stored, strict=True):
        assert (entry["event"], entry["version"]) == (earlier["event"], earlier["version"])
        assert entry.keys() >= earlier.keys()


def test_no_data_moves_unless_the_log_is_written(site, client):
    log = site.folder / "b/log.jsonl"
    saved = log.rename(log.with_suffix(".old"))
    log.mkdir()
    try:
        run = client.submit("product")
        with pytest.raises(WorkerError, match="did not finish"):
            run.wait()
        assert_all_end(client, "product")
    finally:
        log.rmdir()
        saved.rename(log)
    assert [status.rounds for status in client.status("product", run.name)] == [(0, 0)] * 3


def test_an_argument_that_one_worker_refuses_leaves_none_waiting(site, client):
    run = client.prepare("product")
    with pytest.raises(WorkerError, match="c: factor must be a whole number from 1 to 9"):
        run.start({"factor": 10})
    assert_all_end(client, "product")
    events = [[entry["event"] for entry in site.log(name, run.name)] for name in "abc"]
    assert events == [["aborted"], ["aborted"], ["refused"]]


@pytest.mark.parametrize(
    ("caller", "words", "expected"),
    [
        ("intern", "submit endless", "b: no job 'endless' is installed for this caller"),
        ("analyst", "submit absent", "a: no job 'absent' is installed for this caller"),
        ("analyst", "submit ../product", "not the name of a job"),
        ("analyst", "submit product x=[1,2]", "may not set 'x'"),
        ("analyst", "submit product x=other.csv", "names a file"),
        ("analyst", "submit product factor=inf", "finite numbers"),
        ("analyst", "status product ../run", "not the name of a run"),
        ("intern", "submit product --out results", "no operator lets this caller fetch"),
        ("stranger", "submit product", "none of its jobs lists this caller"),
        ("careless", "submit product", "chmod 600"),
        ("nobody", "submit product", "cannot read the key"),
    ],
)
def test_a_refusal_names_its_cause(site, caller, words, expected):
    result = site.call(*words.split(), caller=caller)
    assert result.exit_code == 1
    assert expected in result.output


@pytest.mark.parametrize(
    ("job", "party", "expected", "details"),
    [
        ("broken", "b", "a file or a setting of this worker cannot be used", "broken.csv"),
        ("large", "b", "a value left its range", "100"),
        ("raises", "", "the job raised an error", "31337"),
        ("differs", "", "programs or shapes differ", "factor"),
        ("outside", "", "d receives a result, but its worker did not take the job", "d receives"),
    ],
)
def test_a_failure_tells_the_caller_no_value_and_no_path(
    site, client, job, party, expected, details
):
    run = client.prepare(job)
    with pytest.raises(WorkerError) as caught:
        run.start({})
        run.wait()
    assert_all_end(client, job)
    heard = f"{caught.value} {[status.reason for status in client.status(job)]}"
    assert expected in heard
    logged = [entry.get("reason") for name in "abc" for entry in site.log(name, run.name)]
    for private in "31337", "/", ".csv", ".py":
        assert private not in f"{heard} {logged}".replace(run.name, "")
    files = list(site.folder.glob(f"{party or '*'}/results/{job}/{run.name}/error.txt"))
    assert any(details in file.read_text() for file in files)
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


def test_more_callers_than_places_all_finish(client):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda factor: assert_works(client, factor), [1, 2] * 4))


def test_a_run_goes_on_beside_others_until_its_own_caller_aborts_it(site, client):
    run = under_way(client)
    assert_works(client)
    with Client("rival", site.cluster) as rival:
        assert rival.abort("endless") == []
        with pytest.raises(WorkerError, match="this caller has no run"):
            rival.abort("endless", run.name)
    assert site.call("status", "endless", run.name).output.count("running, round") == 3
    assert "aborted: the caller aborted the run" in site.call("abort", "endless").output
    assert {status.state for status in client.status("endless", run.name)} == {State.ABORTED}
    with pytest.raises(WorkerError, match="did not finish"):
        run.wait()
    assert not list(site.folder.glob(f"*/results/endless/{run.name}/*.csv"))


def test_an_abort_that_reaches_one_worker_is_an_abort_at_all(site, client):
    run = under_way(client)
    with channel(site, "analyst") as opened:
        opened.unary_unary("/tercet.v1.Worker/Abort")(b'{"job": "endless"}', timeout=30)
    assert_all_end(client, "endless")
    assert list(map(str, client.status("endless", run.name))) == [
        "a: aborted: the caller aborted the run",
        "b: aborted: a stopped the run",
        "c: aborted: a stopped the run",
    ]


def test_a_run_name_serves_once(client):
    run = client.submit("product")
    run.wait()
    with pytest.raises(WorkerError, match="a run of this name exists"):
        run.start({})
    assert run.results()["a"]["z"].tolist() == (X * Y).tolist()


@pytest.mark.parametrize(
    ("data", "code"),
    [
        *((x, "INVALID_ARGUMENT") for x in (b"", b"\xff", b"[" * 60_000, b'{"job": [1]}')),
        (b'{"job": "product", "run": "../x"}', "INVALID_ARGUMENT"),
        (b" " * 70_000, "RESOURCE_EXHAUSTED"),
    ],
    ids=range(6),
)
def test_a_malformed_request_is_refused(site, data, code):
    with channel(site, "analyst") as opened, pytest.raises(grpc.RpcError) as caught:
        opened.unary_unary("/tercet.v1.Worker/Submit")(data, timeout=10)
    assert caught.value.code().name == code


def test_health_answers_the_operator_and_no_stranger(site):
    def check(caller):
        with channel(site, caller) as opened:
            return health_pb2_grpc.HealthStub(opened).Check(health_pb2.HealthCheckRequest(), 10)

    assert check("a").status == health_pb2.HealthCheckResponse.SERVING
    with pytest.raises(grpc.RpcError):
        check("stranger")


def test_a_worker_with_another_certificate_is_not_believed(site):
    cluster, forged = Cluster.load(site.cluster), site.folder / "forged.toml"
    tercet("keygen", "a", "--out", site.folder / "other")
    other = (site.folder / "other/a.crt").read_text()
    forged.write_text(site.cluster.read_text().replace(cluster.members["a"].certificate, other))
    with Client("analyst", forged) as client, pytest.raises(tc.TercetError, match="a: no answer"):
        client.submit("product")


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_a_worker_ends_in_mid_run_and_comes_back(site, client, ending):
    run = under_way(client)
    getattr(site.workers["b"], ending)()
    with pytest.raises(WorkerError, match=r"b stopped|b: aborted: the worker shut down"):
        run.wait()
    code = site.workers["b"].wait(30)
    if ending == "terminate":
        assert code == 0
        assert site.log("b", run.name)[-1]["reason"] == "the worker shut down"
        assert not list(site.folder.glob("b/results/.tercet-*"))
    assert client.status("endless", run.name)[1].state == State.UNKNOWN
    site.start("b")
    with Client("analyst", site.cluster) as fresh:
        assert_works(fresh)
