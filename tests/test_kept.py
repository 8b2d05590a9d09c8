"""Secrets that stay shared between runs, and the files that hold their parts."""

import stat
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import tercet as tc
from tercet.cli import app
from tercet.expr import packing

a, b, c, outsider = tc.hosts("a", "b", "c", "outsider")
mpc = tc.replicated(a, b, c)
X, Y = np.array([1.5, -2.25, 1000.0]), np.array([2.0, 4.0, -0.5])
STORED = Path(__file__).parent / "stored" / "kept-1"


@tc.computation(on=mpc, inputs={"x": a, "y": b})
def train(x, y):
    return {"w": tc.keep(x * y), "flags": tc.keep(x < y), "count": tc.keep(np.sum(x < y))}


@tc.computation(on=mpc, inputs={"w": mpc})
def show(w):
    return tc.reveal(w, to=c)


def test_a_kept_secret_serves_a_later_computation():
    @tc.computation(on=mpc, inputs={"w": mpc, "flags": mpc, "count": mpc, "z": outsider})
    def score(w, flags, count, z):
        return tc.reveal((w @ z, np.where(flags, w, 0), count // 2), to=outsider)

    product, chosen, half = score(**train(X, Y), z=Y)
    assert (product, half, half.dtype) == ((X * Y) @ Y, 1, np.int64)
    assert chosen.tolist() == [3, -9, 0]


@pytest.mark.parametrize("value", [np.float64(2.5), np.zeros((0, 2)), np.array([-(2**63), 7])])
def test_any_value_survives_its_files(value, tmp_path):
    kept = tc.computation(on=mpc, inputs={"x": a})(lambda x: tc.keep(x))(value)
    for name in "abc":
        kept.part(name).save(tmp_path / name)
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    shown = show([tc.Kept.load(tmp_path / name) for name in "abc"])
    np.testing.assert_array_equal(shown, value, strict=True)


def test_every_part_is_fresh_and_uniform_even_for_one_owners_zeros():
    keep = tc.computation(on=mpc, inputs={"x": a})(lambda x: tc.keep(x))
    parts = [part for _ in range(2) for part in keep(np.zeros(4000)).parts.values()]
    assert len({part.tobytes() for part in parts}) == 6
    for part in parts:
        ones = np.unpackbits(part.view(np.uint8).reshape(-1, 16), axis=1).mean(axis=0)
        assert np.abs(ones - 0.5).max() < 0.06  # Over seven deviations.
    assert not (sum(packing.to_integers(x.view(np.uint8), 16) for x in parts[:3]) % 2**128).any()


def test_nothing_is_kept_if_a_guard_fails():
    keep = tc.computation(on=mpc, inputs={"x": a, "y": b})(
        lambda x, y: tc.keep(tc.narrow(x * y, 8))
    )
    with pytest.raises(tc.RangeError):
        keep(X, Y)


def test_parts_of_different_runs_or_results_are_refused():
    first, second = train(X, Y), train(X, Y)
    for other in second["w"], first["flags"]:
        with pytest.raises(tc.InputError, match="not kept by the same run"):
            show([first["w"].part("a"), first["w"].part("b"), other.part("c")])


def test_mistakes_are_named(tmp_path):
    kept = train(X, Y)["w"]
    with pytest.raises(tc.InputError, match="that of b and c is needed"):
        show(kept.part("a"))
    with pytest.raises(tc.InputError, match="one party's part"):
        kept.save(tmp_path / "whole")
    assert not list(tmp_path.iterdir())
    with pytest.raises(tc.InputError, match="is not an array"):
        train(kept, Y)
    elsewhere = tc.replicated(a, b, outsider)
    with pytest.raises(tc.InputError, match="was kept by a, b, c"):
        tc.computation(on=elsewhere, inputs={"w": elsewhere})(lambda w: tc.reveal(w, to=a))(kept)


def test_one_part_or_a_sample_is_enough_to_explain_and_check():
    assert show.explain(train(X, Y)["w"].part("b")).rounds == 1
    np.testing.assert_array_equal(show(X), X)


def test_any_damage_to_a_file_is_noticed(tmp_path):
    train(X, Y)["w"].part("a").save(path := tmp_path / "w.kept")
    whole = path.read_bytes()
    flipped = [whole[:k] + bytes([whole[k] ^ 16]) + whole[k + 1 :] for k in range(len(whole))]
    for data in *flipped, whole[:-1], whole[:30], whole + b"\0", b"":
        path.write_bytes(data)
        with pytest.raises(tc.InputError, match=r"damaged|not a kept secret"):
            tc.Kept.load(path)
    path.write_bytes(whole.replace(b"secret 1", b"secret 2"))
    with pytest.raises(tc.InputError, match="newer Tercet"):
        tc.Kept.load(path)


def test_files_of_format_1_open():
    assert show([tc.Kept.load(STORED / f"w.{name}.kept") for name in "abc"]).tolist() == [
        3,
        -9,
        -500,
    ]


def test_the_command_line_keeps_and_restores(tmp_path):
    (tmp_path / "x.csv").write_text("x\n1.5\n-2\n")
    (job := tmp_path / "job.py").write_text(
        "import tercet as tc\n"
        "a, b, c = tc.hosts('a', 'b', 'c')\n"
        "mpc = tc.replicated(a, b, c)\n"
        "joint = tc.computation(on=mpc, inputs={'x': a, 'y': b})\n"
        "fit = joint(lambda x, y: {'w': tc.keep(x * y)})\n"
        "use = tc.computation(on=mpc, inputs={'w': mpc})(lambda w: tc.reveal(w + 1, to=c))\n"
    )
    files = [f"{name}={tmp_path}/x.csv" for name in "xy"]
    for words in [f"{job}:fit", *files], [f"{job}:use", f"w={tmp_path}/out/w"]:
        result = CliRunner().invoke(app, ["run", *words, "--out", str(tmp_path / "out")])
        assert result.exit_code == 0, result.output
    assert (tmp_path / "out" / "result.csv").read_text() == "value\n3.25\n5.0\n"
    assert stat.S_IMODE((tmp_path / "out" / "w.b.kept").stat().st_mode) == 0o600
