"""A worker's job files and its schedule, without a network."""

import shutil
import ssl
import sys
import threading
from pathlib import Path

import pytest
from typer.testing import CliRunner

import tercet as tc
from tercet.cli import app
from tercet.runtime.network import make_identity
from tercet.worker import State, schedule
from tercet.worker.credentials import Credentials
from tercet.worker.jobs import load_jobs
from tercet.worker.protocol import Refusal
from tercet.worker.schedule import Run, Schedule, Stopped

STORED = Path(__file__).with_name("stored") / "worker-1"


@pytest.fixture(scope="module")
def job():
    return load_jobs(STORED, "a")["product"]


def test_format_1_opens(job):
    [caller] = job.callers.values()
    assert (caller.name, caller.gets_results, job.parties) == ("analyst", True, ["a", "b", "c"])
    arguments = job.admit({"factor": 2, "shift": 1, "kind": "mean"})
    assert repr(arguments) == "{'axis': 0, 'factor': 2, 'shift': 1.0, 'kind': 'mean'}"
    assert job.computation(**job.read_inputs(), y=[4.0, 1.0], **arguments) == 5


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        *(({"factor": x}, "from 1 to 9") for x in (0, 10, 2.0, True, "2", [2], None, 10**400)),
        *(({"shift": x}, "from 0.0 to 1.0") for x in (float("nan"), float("inf"), 10**400)),
        ({"kind": "max"}, 'kind must be "sum" or "mean"'),
        ({"axis": 1}, "axis must be 0"),
        ({"axis": False}, "axis must be 0"),
        ({"x": [1, 2]}, "may not set 'x'"),
        ({}, "missing arguments: factor=VALUE"),
    ],
)
def test_a_caller_sets_only_what_the_operator_allows(job, asked, words):
    with pytest.raises(Refusal, match=words):
        job.admit(asked)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version = 1", "", "version = 1"),
        ("version = 1", "version = 2", "newer Tercet"),
        ("version = 1", "version 1", "not TOML.*line 1"),
        ("job.py:", "../job.py:", "in the jobs folder"),
        (":product", ":other", "no function 'other'"),
        ("[arguments]", "[argument]", "'argument' is not a setting"),
        ('x = "x.csv"', "", r"give x under \[inputs\]"),
        ('x = "x.csv"', 'y = "x.csv"', "'y' is not an input of a"),
        ("axis = 0", "x = 0", "'x' is not a public argument"),
        ("factor = { min = 1, max = 9 }", "", "'factor' has no default"),
        (", max = 9", "", "'factor' must be a value"),
        ("max = 9", "max = nan", "'factor' must be a value"),
        ("max = 9", "max = 9, step = 2", "'factor' must be a value"),
        ("max = 9", "max = 0", "min above its max"),
        ("results = true", 'results = "false"', "true or false"),
        ("results = true", "result = true", "not a caller's setting"),
        ("analyst.crt", "x.csv", "not one certificate"),
        ("results = true", '[callers.twin]\ncertificate = "analyst.crt"', "same certificate"),
    ],
)
def test_a_mistake_in_a_job_file_is_named(tmp_path, old, new, words):
    path = shutil.copytree(STORED, tmp_path / "jobs") / "product.toml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(tc.InputError, match=f"product.toml: .*{words}"):
        load_jobs(path.parent, "a")


def test_certificates_that_grpc_would_confuse_are_refused(job):
    key, text = make_identity("analyst")
    fresh = Credentials(key.encode(), ssl.PEM_cert_to_DER_cert(text))
    with pytest.raises(tc.InputError, match="old and new, were made for one name"):
        fresh.for_server({**dict.fromkeys(job.callers, "old"), fresh.certificate: "new"})


def added(runs, job, name):
    runs.add(run := Run(name, job, *job.callers.values(), {}))
    return run


def test_runs_get_their_places_in_order_and_the_queue_is_bounded(job):
    runs = Schedule(concurrency=1, queue=1)
    first, second = added(runs, job, "1"), added(runs, job, "2")
    with pytest.raises(Refusal, match="queue is full"):
        added(runs, job, "3")
    runs.reserve(second)
    runs.reserve(first)
    runs.await_place(second)
    (waiting := threading.Thread(target=runs.await_place, args=[first])).start()
    waiting.join(0.1)
    assert waiting.is_alive()
    runs.end(second, State.DONE, "")
    waiting.join(10)
    assert not waiting.is_alive()
    added(runs, job, "3")


def test_a_run_whose_caller_went_away_is_stopped(job, monkeypatch):
    monkeypatch.setattr(schedule, "LEASE", 0.05)
    run = added(runs := Schedule(1, 0), job, "1")
    with pytest.raises(Stopped):
        runs.await_start(run)
    assert "went away" in run.stop_reason


def test_the_history_is_bounded(job, monkeypatch, tmp_path):
    monkeypatch.setattr(schedule, "HISTORY", 2)
    runs = Schedule(1, 0)
    for name in "1234":
        run = added(runs, job, name)
        run.parcel = tmp_path / name
        run.parcel.touch()
        runs.end(run, State.DONE, "")
    assert [run.name for run in runs.runs_of(job, run.caller, None)] == ["3", "4"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["3", "4"]


@pytest.mark.parametrize("command", ["worker --jobs j", "submit j", "status j", "abort j"])
def test_a_missing_extra_is_named(monkeypatch, command):
    monkeypatch.setitem(sys.modules, "grpc", None)
    result = CliRunner().invoke(app, [*command.split(), "--as", "a", "--cluster", "c"])
    assert result.exit_code == 1
    assert "pip install 'tercet[worker]'" in result.output
