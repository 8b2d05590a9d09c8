import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "breast_cancer"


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
