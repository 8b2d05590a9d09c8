"""Model files and skeletons, on the command line, between parties and when they are bad."""

import contextlib
import functools
import shutil
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx.helper import make_node
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import tercet as tc
from clusters import together, trial_cluster
from onnx_models import graph_of, joint
from tercet.cli import app
from tercet.cli.predict import predict
from tercet.onnx import load
from tercet.worker.jobs import load_jobs

STORED = Path(__file__).with_name("stored")
X, W = np.float32([[1, 2], [3, -4]]), np.float32([[0.5], [0.25]])
JOB = """\
import tercet as tc

shop, bank, notary = tc.hosts("shop", "bank", "notary")


@tc.computation(on=tc.replicated(shop, bank, notary), inputs={"x": shop, "model": bank})
def score(x, model):
    return tc.reveal(model(x), to=shop)
"""


def linear():
    return graph_of([make_node("MatMul", ["x", "w"], ["y"])], {"x": X}, {"w": W})


def tercet(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def written(path):
    return np.loadtxt(path, skiprows=1).round(6).tolist()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(linear(), "model.onnx")
    load("model.onnx").save_skeleton("model.skeleton")
    Path("rows.csv").write_text("a,b\n1,2\n3,-4\n")
    Path("job.py").write_text(JOB)
    return tmp_path


def test_format_1_opens_and_is_still_written():
    stored = STORED / "skeleton-1" / "model.skeleton"
    assert tercet("skeleton model.onnx --out new.skeleton").exit_code == 0
    assert Path("new.skeleton").read_text() == stored.read_text()
    assert joint().explain(load(stored), X).digest == joint().explain(load(linear()), X).digest


def test_the_commands_run_in_one_process():
    assert tercet("predict model.onnx rows.csv --out a").exit_code == 0
    assert tercet("run job.py:score x=rows.csv model=model.onnx --out b").exit_code == 0
    assert written("a/y.csv") == written("b/result.csv") == [1, 0.5]
    for line in (
        "predict model.skeleton rows.csv --explain",
        "explain job.py:score x=rows.csv model=model.skeleton",
    ):
        assert "(1 MatMul) and 2 weights" in tercet(line).output


def test_each_party_predicts_alone(folder):
    cluster = trial_cluster(folder, ["client", "owner", "helper"])
    files = {
        "client": (Path("model.skeleton"), [Path("rows.csv")]),
        "owner": (Path("model.onnx"), []),
        "helper": (Path("model.skeleton"), []),
    }
    calls = {
        name: functools.partial(predict, *given, out=Path(name), name=name, cluster=cluster)
        for name, given in files.items()
    }
    assert together(calls) == dict.fromkeys(files)
    assert [str(x) for x in Path().glob("*/*.csv")] == ["client/y.csv"]
    assert written("client/y.csv") == [1, 0.5]


def test_workers_install_the_skeleton_and_another_one_stops_the_run(folder):
    shutil.copy(STORED / "worker-1" / "analyst.crt", folder)
    skeleton, jobs = 'model = "model.skeleton"', {}
    inputs = {
        "shop": f'x = "rows.csv"\n{skeleton}',
        "bank": 'model = "model.onnx"',
        "notary": skeleton,
    }
    for name, lines in inputs.items():
        Path("score.toml").write_text(
            f'version = 1\ncomputation = "job.py:score"\n[inputs]\n{lines}\n'
            '[callers.analyst]\ncertificate = "analyst.crt"\n'
        )
        jobs[name] = load_jobs(folder, name)["score"]
    cluster = trial_cluster(folder, jobs)
    with contextlib.ExitStack() as stack:
        parties = {name: stack.enter_context(tc.Party(name, cluster)) for name in jobs}

        def run():
            return together(
                {
                    name: functools.partial(parties[name].run, job.computation, **job.read_inputs())
                    for name, job in jobs.items()
                }
            )

        assert np.allclose(run()["shop"], X @ W)
        other = graph_of([make_node("Add", ["x", "w"], ["y"])], {"x": X}, {"w": W})
        load(other).save_skeleton("model.skeleton")
        errors = run()
    assert all(isinstance(error, tc.TercetError) for error in errors.values())
    assert "not the one of its owner" in str(errors["shop"]) + str(errors["notary"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("predict model.onnx", "needs a file for each of: x"),
        ("predict model.skeleton rows.csv", "only the outline of a model"),
        ("predict absent.onnx rows.csv", "cannot load absent.onnx"),
        ("predict rows.csv rows.csv", "no ONNX file"),
        ("predict model.onnx rows.csv --as shop", "not the --client"),
        ("predict model.onnx rows.csv --as owner", "owner needs no rows"),
        ("predict model.onnx rows.csv --bound 2", "within the bound 2"),
        ("skeleton model.onnx --out model.onnx", "ends in .skeleton"),
    ],
)
def test_a_mistake_is_named(line, words):
    result = tercet(line)
    assert result.exit_code == 1
    assert words in result.output


def test_whole_numbers_in_a_csv_file_serve_as_integers():
    nodes = [make_node("Gather", ["w", "x"], ["y"])]
    onnx.save(graph_of(nodes, {"x": np.zeros(1, np.int64)}, {"w": W}), "table.onnx")
    Path("rows.csv").write_text("token\n1\n0.5\n")
    assert "takes int64 values" in tercet("predict table.onnx rows.csv").output
    Path("rows.csv").write_text("token\n1\n0\n")
    assert "a model" in tercet("predict table.onnx rows.csv --explain").output


@pytest.mark.parametrize(
    ("inputs", "words"),
    [([], "takes these inputs: x"), ([X[0]], r"shape \(any, any\)"), ([W], "model's MatMul0")],
)
def test_inputs_that_do_not_fit_are_named(inputs, words):
    with pytest.raises(tc.TraceError, match=words):
        load(linear())(*inputs)


def test_all_unsupported_ops_are_listed_at_once():
    nodes = [
        make_node("LSTM", ["x"], ["a"]),
        make_node("Relu", ["a"], ["b"], domain="com.example"),
        make_node("Cast", ["b"], ["c"], to=onnx.TensorProto.STRING),
        make_node("Relu", ["c"], ["y"], slope=2),
    ]
    with pytest.raises(tc.InputError, match=r"Cast with to=8, LSTM, Relu .*slope.*com\.example"):
        load(graph_of(nodes, {"x": X}))


def test_weight_files_must_lie_in_the_folder_of_the_model(folder):
    (inner := folder / "inner").mkdir()
    onnx.save(
        linear(), inner / "m.onnx", save_as_external_data=True, location="w", size_threshold=0
    )
    assert np.array_equal(load(inner / "m.onnx")(X), X @ W)
    message = onnx.load(inner / "m.onnx", load_external_data=False)
    with pytest.raises(tc.InputError, match="give its path"):
        load(message)
    (inner / "w").rename(folder / "w")
    (inner / "link").symlink_to(folder / "w")
    for location in "../w", str(folder / "w"), "link":
        message.graph.initializer[0].external_data[0].value = location
        (inner / "m.onnx").write_bytes(message.SerializeToString())
        with pytest.raises(tc.InputError, match="outside its folder"):
            load(inner / "m.onnx")


@pytest.mark.parametrize("suffix", [".onnx", ".skeleton"])
@pytest.mark.parametrize("name", ["xgboost_binary", "pytorch_perceptron"])
def test_a_damaged_file_loads_or_is_refused(name, suffix):
    shutil.copy(STORED.with_name("exported") / f"{name}.onnx", "model.onnx")
    load("model.onnx").save_skeleton("model.skeleton")
    path, random, refused = Path(f"model{suffix}"), np.random.default_rng(0), 0
    content = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(150):
        damaged = content.copy()
        damaged[random.integers(len(content))] = random.choice(content)
        path.write_bytes(damaged.tobytes())
        try:
            with np.errstate(all="ignore"):
                model = load(path)
                model.description()
                if not model.is_stand_in:
                    model(np.ones((4, 5), np.float32))
        except tc.TercetError:
            refused += 1
    assert 0 < refused < 150


@pytest.mark.parametrize("by_name", [False, True])
def test_a_pipeline_imputes_the_columns_that_it_picks(by_name):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=[*"abc"], dtype="f4")
    rows.loc[2, "c"] = np.nan
    given, picks = (rows, [["c", "a"], ["b"]]) if by_name else (rows.to_numpy(), [[2, 0], [1]])
    parts = make_column_transformer((SimpleImputer(), picks[0]), (StandardScaler(), picks[1]))
    pipeline = make_pipeline(parts, LogisticRegression())
    pipeline.fit(given, np.where(rows["a"] > 0, "yes", "no"))
    onnx.save(to_onnx(pipeline, given[:1]), "model.onnx")
    columns = [*"cab"] if by_name else [*"abc"]
    rows[columns].to_csv("rows.csv", index=False)
    assert "0 is 'no', 1 is 'yes'" in tercet("predict model.onnx rows.csv --out a").output
    chances = np.loadtxt("a/output_probability.csv", skiprows=1, delimiter=",")
    assert np.allclose(chances, pipeline.predict_proba(given), atol=1e-6)
    rows.loc[3, "b"] = np.nan
    rows[columns].to_csv("rows.csv", index=False)
    result = tercet("predict model.onnx rows.csv --out b")
    assert result.exit_code == 1 and "NaN" in result.output
