"""The picture of a job."""

import itertools
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

import tercet as tc
from support import alice, bob, carol
from tercet.api.plot import draw
from tercet.ir.errors import InputError

mpc = tc.replicated(alice, bob, carol)
ODD = r"$\frac{1}$ <b>&amp; 年齢"


def encrypted():
    @tc.computation(on=tc.encrypted(alice, bob), inputs={"x": alice, "weights": bob})
    def score(x, weights):
        return tc.reveal(x @ weights, to=alice)

    return score.explain(np.zeros((4, 3)), np.zeros(3))


def joined():
    @tc.computation(on=mpc, inputs={"staff": alice, "pay": bob})
    def total(staff, pay):
        return tc.reveal(tc.join(staff, pay, on="id")["pay"].sum(), to=bob)

    return total.explain(
        pl.DataFrame({"id": ["a"], ODD: [1]}), pl.DataFrame({"id": [1], "pay": [1.0]})
    )


def crowded():
    outside, long = tc.hosts("Hôpital-universitaire.de_Genève", "W" * 63)
    owners = {"x": long, "kept": mpc, "known": tc.mirrored(alice, bob, carol), "wide": bob}

    @tc.computation(on=mpc, inputs=owners)
    def crowded(x, kept, known, wide):
        return [tc.reveal(x + kept + known + wide["column 1"] + k, to=outside) for k in range(3)]

    crowded.name = "a_very_long_name_" * 8
    return crowded.explain(1.0, 1.0, 1.0, pl.DataFrame({f"column {k}": [1.0] for k in range(30)}))


def boxes(figure):
    """Each box's extent, and the text inside it."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    [axes] = figure.axes
    texts = [(text.get_window_extent(renderer), text.get_text()) for text in axes.texts]
    extents = [x.get_window_extent(renderer) for x in axes.patches if isinstance(x, FancyBboxPatch)]
    return texts, [(x, " ".join(text for at, text in texts if x.overlaps(at))) for x in extents]


@pytest.mark.parametrize("job", [encrypted, joined, crowded])
def test_nothing_overlaps_or_leaves_its_box(job):
    texts, cards = boxes(figure := draw(job()))
    for things in texts, cards:
        for (first, text), (second, other) in itertools.combinations(things, 2):
            assert not first.padded(-1).overlaps(second.padded(-1)), (text, other)
    for extent, text in texts:
        for frame in [figure.bbox, *(card for card, _ in cards if card.overlaps(extent))]:
            assert frame.count_contains(extent.corners()) == 4, text


def test_each_party_has_its_own_inputs_and_disclosures():
    *cards, method, everyone = (text for _, text in boxes(draw(joined()))[1])
    gives, learns = ({text.split()[0]: text for text in cards[side::2]} for side in (0, 1))
    assert [name for name in gives if "staff: a table" in gives[name]] == ["alice"]
    assert "No data" in gives["carol"]
    assert "Nothing beyond" in learns["alice"]
    assert [name for name in learns if "the float64 value" in learns[name]] == ["bob"]
    assert [name for name in learns if "whether it matched" in learns[name]] == ["carol"]
    assert "how many rows the join has" in everyone
    assert "Secret sharing" in method


def test_users_text_stays_text_under_any_settings(tmp_path):
    job = encrypted()
    job.name = ODD
    with matplotlib.rc_context({"text.usetex": True}):
        job.plot(tmp_path / "job.svg")
    assert ODD in ElementTree.parse(tmp_path / "job.svg").getroot().itertext()
    assert draw(job).axes[0].texts[0].get_text().endswith(r"\u5e74\u9f62")


@pytest.mark.parametrize(("name", "start"), [("job.PNG", b"\x89PNG"), ("job.pdf", b"%PDF")])
def test_the_suffix_gives_the_format(tmp_path, name, start):
    encrypted().plot(tmp_path / name)
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [start]


def test_a_failure_has_a_message_and_leaves_the_earlier_picture(tmp_path, monkeypatch):
    def fail(figure, stream, **options):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    job, path = encrypted(), tmp_path / "job.svg"
    path.write_text("earlier")
    with pytest.raises(InputError, match=r"must end in \.png, \.svg or \.pdf"):
        job.plot(tmp_path / "job.csv")
    monkeypatch.setattr(Figure, "savefig", fail)
    with pytest.raises(InputError, match="No space left"):
        job.plot(path)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(InputError, match=r"tercet\[plot\]"):
        job.plot(path)
    assert [x.read_text() for x in tmp_path.iterdir()] == ["earlier"]
