"""`GrpcMooseRuntime`, and inputs that a caller supplies, with workers on loopback."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest

import tercet as tc
import tercet.moose as pm
from moose_programs import ROLES, a, program, weigh
from tercet.runtime.network import Cluster
from tercet.worker import Client, WorkerError
from tercet.worker.credentials import worker_address
from tercet.worker.jobs import load_jobs
from tercet.worker.parcels import pack
from test_worker import Site

STORED = Path(__file__).with_name("stored") / "moose-1"
X, WEIGHTS = np.arange(20_000.0).reshape(-1, 2) % 7, np.array([0.5, -2])  # Several chunks.


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    np.save(site.folder / "weights.npy", WEIGHTS)
    files = {"b": 'file = "../weights.npy"'}
    rights = {"a": 'inputs = ["x"]', "c": "results = true"}
    for name in ROLES:
        shutil.copy(STORED / "weigh.moose", site.folder / name)
        (site.folder / name / "weigh.toml").write_text(
            f'version = 1\ncomputation = "weigh.moose"\n[inputs]\n{files.get(name, "")}\n'
            f'[callers.analyst]\ncertificate = "../analyst.crt"\n{rights.get(name, "")}\n'
            '[callers.intern]\ncertificate = "../intern.crt"\n'
        )
    try:
        site.start(ROLES)
        yield site
    finally:
        for process in site.workers.values():
            process.kill()
            process.wait()


def runtime_of(site, **settings):
    cluster = Cluster.load(site.cluster)
    identities = {pm.host_placement(name): worker_address(cluster, name) for name in ROLES}
    return pm.GrpcMooseRuntime(identities, **settings)


def client_of(site, caller="analyst"):
    return runtime_of(site, cluster=site.cluster, caller=caller)


def test_a_program_runs_where_it_is_installed(site, monkeypatch):
    with pytest.raises(RuntimeError, match="TERCET_CLUSTER"):
        runtime_of(site).evaluate_computation(weigh, {"x": X})
    monkeypatch.setenv("TERCET_CLUSTER", str(site.cluster))
    monkeypatch.setenv("TERCET_CALLER", "analyst")
    outputs, timings = runtime_of(site).evaluate_computation(weigh, {"x": X})
    assert outputs == {"total": (X @ WEIGHTS).sum() + 0.5}
    assert timings.keys() == set(ROLES) and min(timings.values()) > 0
    [folder] = (site.folder / "c" / "results" / "weigh").iterdir()
    assert (np.loadtxt(folder / "scores.csv", skiprows=1) == X @ WEIGHTS).all()
    assert [site.log(name, folder.name)[0].get("inputs") for name in ROLES] == [["x"], None, None]
    with Client("analyst", site.cluster) as client:  # What is saved stays with its host.
        assert list(client.find("weigh", folder.name).results()["c"]) == ["total"]


def test_a_caller_is_told_how_to_install_a_program(site):
    other = program(lambda x, y: {"z": x + y}, a)
    with pytest.raises(
        RuntimeError, match=r'(?s)NAME.moose.*At b.*inputs = \["y"\].*results = true'
    ):
        client_of(site).evaluate_computation(other, {"x": X, "y": X})
    with pytest.raises(RuntimeError, match="no job with this program is installed for rival"):
        client_of(site, "rival").evaluate_computation(weigh, {"x": X})


def test_the_operators_have_the_last_word(site):
    with pytest.raises(RuntimeError, match="names a file of b"):
        client_of(site).evaluate_computation(weigh, {"x": X, "file": "other.npy"})
    with pytest.raises(RuntimeError, match="c gets an output, and would keep it"):
        client_of(site, "intern").evaluate_computation(weigh, {"x": X})
    with pytest.raises(WorkerError, match="a: the input 'x' has no file here"):
        client_of(site).evaluate_computation(weigh)
    for caller, inputs, words in [
        ("intern", {"a": {"x": X}}, "a: this caller may not supply the input 'x'"),
        ("analyst", {"a": {"x": X}, "b": {"file": X}}, "b: this caller may not supply"),
    ]:
        with Client(caller, site.cluster) as client, pytest.raises(WorkerError, match=words):
            client.prepare("weigh").start({}, inputs)


def test_a_worker_takes_only_the_arrays_that_were_announced(site, monkeypatch):
    pack({"x": X, "file": X}, more := io.BytesIO())
    for parcel in b"rubbish", more.getvalue()[:-1], more.getvalue():
        monkeypatch.setattr("tercet.worker.remote_run._parcel", lambda *_, parcel=parcel: parcel)
        with pytest.raises(WorkerError, match="did not send the inputs that it announced"):
            client_of(site).evaluate_computation(weigh, {"x": X})


def test_a_job_file_that_lets_a_caller_supply_inputs_opens(tmp_path):
    job = load_jobs(STORED, "a")["weigh"]
    assert [caller.inputs for caller in job.callers.values()] == [("x",)] and not job.inputs
    with pytest.raises(tc.InputError, match=r"list of this party's inputs.* file"):
        load_jobs(STORED, "b")
