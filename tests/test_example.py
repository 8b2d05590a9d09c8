import functools
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from clusters import together, trial_cluster

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE, JOINED, PAY_GAP, SECRET_MODEL = (
    ROOT / "examples" / name
    for name in ("breast_cancer", "joined_patients", "pay_gap", "secret_model")
)
PATIENT_FILES = {
    "clinic": [f"visits={JOINED / 'clinic.csv'}"],
    "lab": [f"assays={JOINED / 'lab.csv'}"],
    "auditor": [],
}


@pytest.fixture(scope="module")
def data():
    names = "clinic", "lab", "labels"
    return [np.loadtxt(EXAMPLE / f"{name}.csv", delimiter=",", skiprows=1) for name in names]


def numpy_weights(a, b, y, steps):
    x = np.concatenate([a, b], axis=1)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    w = np.zeros(x.shape[1])
    for _ in range(steps):
        w = w - 0.5 * x.T @ (1 / (1 + np.exp(-x @ w)) - y) / len(y)
    return w


def test_the_files_hold_the_published_data(data):
    a, b, y = data
    published = load_breast_cancer()
    np.testing.assert_array_equal(np.concatenate([a, b], axis=1), published.data)
    np.testing.assert_array_equal(y, published.target_names[published.target] == "malignant")


def test_weights_match_numpy_from_python(data):
    train = runpy.run_path(str(EXAMPLE / "job.py"))["train"]
    expected = numpy_weights(*data, steps=100)
    np.testing.assert_allclose(train(*data), expected, rtol=0, atol=1e-5, strict=True)


@pytest.mark.parametrize(("extra", "steps"), [([], 100), (["steps=7"], 7)])
def test_weights_match_numpy_from_the_command_line(data, tmp_path, extra, steps):
    job = ["job.py:train", "a=clinic.csv", "b=lab.csv", "y=labels.csv", *extra]
    command = [sys.executable, "-m", "tercet", "run", *job, "--out", tmp_path]
    subprocess.run(command, cwd=EXAMPLE, check=True)
    weights = np.loadtxt(tmp_path / "result.csv", skiprows=1)
    expected = numpy_weights(*data, steps=steps)
    np.testing.assert_allclose(weights, expected, rtol=0, atol=1e-5, strict=True)


def as_processes(job, inputs, folder):
    """Run each party in a process of its own. For each, the files that it got, by their stems."""
    cluster = trial_cluster(folder, list(inputs))

    def run(name):
        command = [sys.executable, "-m", "tercet", "run", job, *inputs[name], "--as", name]
        command += ["--cluster", cluster, "--out", folder / name, "--timeout", "300"]
        return subprocess.run(command, capture_output=True, text=True, timeout=600)

    for outcome in together({name: functools.partial(run, name) for name in inputs}).values():
        assert outcome.returncode == 0, outcome.stderr
    return {name: {path.stem: path for path in folder.glob(f"{name}/*")} for name in inputs}


def values_in(path):
    return pd.read_csv(path)["value"].to_numpy()


@pytest.fixture(scope="module")
def patients():
    clinic, lab = (pd.read_csv(JOINED / f"{name}.csv") for name in ("clinic", "lab"))
    joined = clinic.merge(lab, on="patient")
    assert (len(clinic), len(lab), len(joined)) == (535, 522, 500)
    return joined


def features(table):
    return table.drop(columns=["patient", "malignant", "held_out"], errors="ignore")


def fitted(table):
    model = LogisticRegression(solver="newton-cholesky", tol=1e-12)
    return model.fit(features(table), table["malignant"])


def test_the_readme_shows_the_job_that_it_runs():
    _, code = (JOINED / "job.py").read_text().split("\n\n", 1)
    assert f"```python\n{code}```" in (ROOT / "README.md").read_text()


def test_the_patients_are_rows_of_the_published_data(patients):
    published = load_breast_cancer()
    diagnoses = dict(zip(map(tuple, published.data), 1 - published.target, strict=True))
    rows = map(tuple, features(patients).to_numpy())
    assert [diagnoses[row] for row in rows] == patients["malignant"].tolist()


def test_the_study_of_joined_patients(patients, tmp_path):
    files = as_processes(f"{JOINED}/job.py:study", PATIENT_FILES, tmp_path)
    model, test = fitted(patients.query("held_out == 0")), patients.query("held_out == 1")
    expected = {
        "accuracy": model.score(features(test), test["malignant"]),
        "auc": roc_auc_score(test["malignant"], model.decision_function(features(test))),
    }
    for name in "clinic", "lab":
        found = {key: values_in(path).item() for key, path in files[name].items()}
        assert found == pytest.approx(expected, abs=1e-7)
    assert not files["auditor"]


def test_a_model_that_is_kept_today_scores_tomorrow(patients, tmp_path):
    today = as_processes(f"{SECRET_MODEL}/job.py:train", PATIENT_FILES, tmp_path / "today")
    assert {name: [*files] for name, files in today.items()} == {x: [f"model.{x}"] for x in today}
    inputs = {name: [f"model={tmp_path / 'today' / name / 'model'}"] for name in today}
    inputs["clinic"].append(f"patients={SECRET_MODEL / 'new_patients.csv'}")
    files = as_processes(f"{SECRET_MODEL}/job.py:score", inputs, tmp_path / "tomorrow")
    new = features(pd.read_csv(SECRET_MODEL / "new_patients.csv"))
    expected = fitted(patients.query("held_out == 0")).predict_proba(new)[:, 1]
    np.testing.assert_allclose(values_in(files["clinic"]["risks"]), expected, rtol=0, atol=1e-5)
    assert not files["lab"] and not files["auditor"]


def test_the_pay_gap_survey(tmp_path):
    paths = {name: PAY_GAP / f"{name}.csv" for name in ("bank", "retailer", "utility")}
    inputs = {name: [f"{name}={path}"] for name, path in paths.items()}
    staff = pd.concat(map(pd.read_csv, paths.values()))
    pay = staff.groupby(["grade", "gender"])["salary"].agg(people="count", median="median")
    pay, means = pay.where(pay["people"] >= 10), staff.groupby("gender")["salary"].mean()
    assert pay["median"].isna().sum() == 2
    for files in as_processes(f"{PAY_GAP}/job.py:survey", inputs, tmp_path).values():
        found = pd.read_csv(files["pay"], index_col=["grade", "gender"]).sort_index()
        pd.testing.assert_frame_equal(found, pay)
        assert values_in(files["gap"]).item() == pytest.approx(1 - means["woman"] / means["man"])
