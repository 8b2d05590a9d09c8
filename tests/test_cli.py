import io
import subprocess
import sys
from datetime import date
from importlib.metadata import version
from inspect import signature

import numpy as np
import openpyxl
import polars as pl
import pytest

from tercet.cli import progress
from tercet.cli.arguments import parse_arguments
from tercet.ir.errors import InputError

JOB = """\
import tercet as tc

alice, bob, carol = tc.hosts("alice", "bob", "carol")
mpc = tc.replicated(alice, bob, carol)
owners = {"x": tc.Input(alice, bound=10), "y": bob}


@tc.computation(on=mpc, inputs=owners)
def combine(x, y, factor=1):
    return {"product": tc.reveal(x * y * factor, to=alice), "less": tc.reveal(x < y, to=bob)}


@tc.computation(on=mpc, inputs=owners)
def branches(x, y):
    if (x * y).sum() > 0:
        return tc.reveal(x, to=bob)


@tc.computation(on=mpc, inputs=owners)
def raises(x, y):
    return {}["[bold]key[/oops]"]


@tc.computation(on=mpc, inputs={"x": alice, "y": bob})
def pay(x, y):
    groups = tc.join(x, y, on=["id", "born"]).group_by("team", categories=["=a", "b", "c"])
    return tc.reveal(groups.mean(), to=carol)


def plain(x):
    return x
"""
INPUTS = ["x=x.csv", "y=y.csv"]


@pytest.fixture
def tercet(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    (tmp_path / "x.csv").write_text("x\n1.5\n-2\n")
    (tmp_path / "y.csv").write_text("y\n0.5\n30\n")

    def tercet(*words):
        command = [sys.executable, "-m", "tercet", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return tercet


def assert_refused(done, *parts):
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    for part in parts:
        assert part in done.stderr


def test_run_writes_each_result(tercet, tmp_path):
    done = tercet("run", "job.py:combine", *INPUTS, "--out", "out", "factor=2")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "Wrote out/product.csv\nWrote out/less.csv\n"
    assert (tmp_path / "out/product.csv").read_text() == "value\n1.5\n-120.0\n"
    assert (tmp_path / "out/less.csv").read_text() == "value\nfalse\ntrue\n"


def test_explain_names_the_receivers_and_the_line(tercet):
    done = tercet("explain", "job.py:combine", *INPUTS)
    assert (done.returncode, done.stderr) == (0, "")
    for part in "alice", "bob", "job.py:10":
        assert part in done.stdout


def test_tables_of_two_formats_are_joined_and_keep_their_labels(tercet, tmp_path):
    (tmp_path / "x.csv").write_text(
        "Staff\nid;born;team;note\n007;25.12.1985;=a;5\n"
        "008;01.03.1990;b;7 or 8\n009;02.03.1990;b;\n"
    )
    book = openpyxl.Workbook()
    for row in ["id", "born", "pay"], [8, date(1990, 3, 1), 2.5], [7, date(1985, 12, 25), 4]:
        book.active.append(row)
    book.save(tmp_path / "y.xlsx")
    done = tercet("run", "job.py:pay", "x=x.csv:-note", "y=y.xlsx@Sheet", "--out", "out")
    assert (done.returncode, done.stderr) == (0, "")
    found = pl.read_csv(tmp_path / "out/result.csv")
    assert found["team"].to_list() == ["'=a", "b", "c"]
    assert found["pay"].to_list() == pytest.approx([4, 2.5, None])


def test_a_result_never_replaces_an_input_whose_columns_were_chosen(tercet, tmp_path):
    (tmp_path / "less.csv").write_text("id,x\nA,1\nB,2\n")
    done = tercet("run", "job.py:combine", "x=less.csv:x", "y=y.csv", "--out", ".")
    assert_refused(done, "would replace the input")


def test_explain_draws_the_job(tercet, tmp_path):
    done = tercet("explain", "job.py:combine", *INPUTS, "--plot", "job.svg")
    assert done.returncode == 0
    assert "Who learns what" in done.stdout
    assert ">carol<" in (tmp_path / "job.svg").read_text()


def test_version(tercet):
    assert tercet("--version").stdout == f"tercet {version('tercet')}\n"


@pytest.mark.parametrize(
    ("words", "parts"),
    [
        (["absent.py:combine", *INPUTS], ["absent.py", "No such file"]),
        (["job.py", *INPUTS], ["job.py:FUNCTION", "combine, branches, raises"]),
        (["job.py:combin", *INPUTS], ["no function 'combin'", "combine, branches, raises"]),
        (["job.py:plain", *INPUTS], ["@tc.computation"]),
        (["job.py:combine", "x=x.csv"], ["missing arguments: y=FILE"]),
        (["job.py:combine", "x=x.csv", "y=[red]y[/].csv"], ["[red]y[/].csv", "No such file"]),
        (["job.py:combine", *INPUTS, "z=1"], ["unknown argument 'z'", "x, y, factor"]),
        (["job.py:combine", "x=y.csv", "y=y.csv"], ["bound"]),
        (["job.py:branches", *INPUTS], ["job.py:15", "if (x * y).sum() > 0:"]),
        (["job.py:raises", *INPUTS], ["KeyError: '[bold]key[/oops]'", "job.py:21"]),
    ],
)
def test_a_mistake_gets_a_message_and_no_results(tercet, tmp_path, words, parts):
    assert_refused(tercet("run", *words, "--out", "out"), *parts)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("source", "parts"),
    [
        ("x = 1\ndef train(:\n", ["SyntaxError", "broken.py:2: def train(:"]),
        ("import absent_module\n", ["ModuleNotFoundError", "broken.py:1: import absent_module"]),
        ("import helper\n", ["ZeroDivisionError", "helper.py:1: rate = 1 / 0"]),
        ("import json\njson.loads('{')\n", ["JSONDecodeError", "broken.py:2"]),
    ],
)
def test_a_job_that_does_not_load_shows_its_line(tercet, tmp_path, source, parts):
    (tmp_path / "broken.py").write_text(source)
    (tmp_path / "helper.py").write_text("rate = 1 / 0\n")
    assert_refused(tercet("explain", "broken.py:train"), *parts)


def test_an_unusable_folder_is_refused_before_the_run(tercet):
    assert_refused(tercet("run", "job.py:raises", *INPUTS, "--out", "x.csv"), "not a folder")


def test_starting_imports_no_slow_library():
    code = "import sys, tercet.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"matplotlib", "polars", "python_calamine", "rich"}.isdisjoint(modules)


def parse(*words):
    return parse_arguments(list(words), signature(lambda option=None: None), {}).values["option"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("50", 50),
        ("-1e-3", -0.001),
        ("true", True),
        ("False", False),
        ("None", None),
        ("[1,2]", [1, 2]),
        ("fast", "fast"),
        ("'a, b/c'", "a, b/c"),
    ],
)
def test_a_public_argument_can_be_a_literal(text, value):
    parsed = parse(f"option={text}")
    assert (parsed, type(parsed)) == (value, type(value))


def test_a_public_argument_can_be_a_file(tmp_path):
    np.save(tmp_path / "order.npy", [2, 0, 1])
    assert parse(f"option={tmp_path}/order.npy").tolist() == [2, 0, 1]


def test_a_public_table_is_an_array(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"name": ["a", "b"], "edge": [1, 5]}).write_parquet("bins.parquet")
    assert parse("option=bins.parquet:edge").tolist() == [1, 5]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["option=0,5"], "cannot read option=0,5"),
        (["option=5o"], "cannot read option=5o"),
        (["option=absent.csv"], "No such file"),
        (["option"], "NAME=VALUE"),
        (["option=1", "option=2"], "twice"),
    ],
)
def test_a_doubtful_argument_is_refused(words, cause):
    with pytest.raises(InputError, match=cause):
        parse(*words)


@pytest.mark.parametrize("is_long", [False, True])
def test_the_progress_bar_waits_for_a_long_run(monkeypatch, is_long):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0 if is_long else float("inf"))
    with progress.progress_bar("[/train]") as update:
        update(10, 40)
        update(30, 40)
    shown = terminal.getvalue()
    assert ("[/train]" in shown and "30/40" in shown) if is_long else shown == ""


def test_there_is_no_progress_bar_without_a_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    with progress.progress_bar("train") as update:
        assert update is None
