"""The cluster file, and `tercet keygen`, `init` and `ping`."""

import contextlib
import hashlib
import select
import socket
import stat
from datetime import timedelta
from pathlib import Path

import pytest
from typer.testing import CliRunner

import tercet as tc
from clusters import trial_cluster
from tercet.cli import app
from tercet.runtime.network import Cluster, handshake, identity, make_identity
from tercet.runtime.network.handshake import Call
from tercet.runtime.network.trust import Credentials

STORED = Path(__file__).parent / "stored" / "cluster-1" / "cluster.toml"


def tercet(*words):
    return CliRunner().invoke(app, list(map(str, words)))


@pytest.fixture
def cluster(tmp_path):
    return trial_cluster(tmp_path, "abc")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\n    ").encode(),
        lambda text: text.replace("\n", "\r").encode(),
    ],
)
def test_the_stored_format_opens_however_it_is_saved(tmp_path, saved):
    (tmp_path / "cluster.toml").write_bytes(saved(STORED.read_text(encoding="utf-8")))
    members = Cluster.load(tmp_path / "cluster.toml").members
    assert {name: (x.address, x.worker) for name, x in members.items()} == {
        "clinic": (("clinic.example", 7001), ("clinic.example", 7101)),
        "lab": (("192.0.2.7", 7002), None),
        "prüfer.1": (("2001:db8::1", 7003), None),
    }
    certificates = "".join(member.certificate for member in members.values())
    assert hashlib.sha256(certificates.encode()).hexdigest()[:16] == "1051c3138aec507f"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "", "must start with the line: version = 1"),
        ("version = 1", "version = 2", "version 2"),
        ("version = 1", "version = true", "must start with the line"),
        pytest.param("version = 1", "#" * 2**20, "larger than 1 MiB", id="large"),
        ("version = 1", "version = ", "not TOML"),
        ("[parties.lab]", "[party.lab]", "'party' is not a setting"),
        ("[parties.lab]", '[parties."l b"]', "a host's name is"),
        ('address = "192.0.2.7:7002"', "", "'lab', the address is missing"),
        ("worker =", "wroker =", "'wroker' is not a party's setting"),
        ("192.0.2.7:7002", "192.0.2.7", "host:port"),
        ("192.0.2.7:7002", "192.0.2.7:70000", "host:port"),
        ("192.0.2.7:7002", "clinic.example:7001", "clinic and lab have the same address"),
        ("MII", "MIX", "the certificate must be"),
        ("CERTIFICATE", "PRIVATE KEY", "the certificate must be"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, old, new, cause):
    text = STORED.read_text(encoding="utf-8").replace(old, new)
    (tmp_path / "cluster.toml").write_text(text, encoding="utf-8")
    with pytest.raises(tc.InputError, match=cause):
        Cluster.load(tmp_path / "cluster.toml")


def test_keygen_makes_a_private_key_and_a_block_that_works(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as held:
        words = ["keygen", "é.1", "--out", tmp_path, "--address"]
        words.append(f"127.0.0.1:{held.getsockname()[1]}")
    (tmp_path / "cluster.toml").write_text(f"version = 1\n{tercet(*words).stdout}", "utf-8")
    tc.Party("é.1", tmp_path / "cluster.toml").close()
    key = (tmp_path / "é.1.key").read_bytes()
    assert stat.S_IMODE((tmp_path / "é.1.key").stat().st_mode) == 0o600
    assert "exists already" in tercet(*words).stderr
    assert (tmp_path / "é.1.key").read_bytes() == key


@pytest.mark.parametrize(
    "parties", [["a"], ["a=h:1", "a=h:2"], ["a=h:1", "b=h:1"], ["a=h:1", "../b=h:2"], ["a=h"]]
)
def test_init_writes_nothing_after_a_mistake(tmp_path, parties):
    result = tercet("init", tmp_path / "trial", *parties)
    assert (result.exit_code, result.stderr[:6]) == (1, "Error:")
    assert not list(tmp_path.iterdir())


def test_a_party_names_what_is_wrong_with_its_own_set_up(cluster):
    cluster.with_name("c.key").chmod(0o644)
    with tc.Party("a", cluster):
        for name, key, cause in [
            ("z", None, "lists a, b, c, but not 'z'"),
            ("b", cluster.with_name("a.key"), "not the unencrypted private key"),
            ("b", cluster.with_name("none.key"), "cannot read the key"),
            ("c", None, "chmod 600"),
            ("a", None, "cannot listen on 127.0.0.1.*in use"),
        ]:
            with pytest.raises(tc.InputError, match=cause):
                tc.Party(name, cluster, key=key)


def test_a_party_listens_only_on_its_own_address(cluster):
    with tc.Party("a", cluster) as party:
        assert party._endpoint._listener.getsockname() == party.cluster.members["a"].address


def test_two_parties_cannot_share_a_certificate(cluster):
    a, b, _ = (member.certificate for member in Cluster.load(cluster).members.values())
    cluster.write_text(cluster.read_text().replace(b, a))
    with pytest.raises(tc.InputError, match="a and b have the same certificate"):
        Cluster.load(cluster)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (None, "b answers, and both certificates are accepted"),
        ("absent", "nothing listens there"),
        ("theirs", "its certificate is not the one that this cluster file lists"),
        ("ours", "it refuses the certificate of a"),
        ("expired", "its certificate has expired"),
        ("swapped", "c answers there"),
    ],
)
def test_ping_says_which_link_or_certificate_is_at_fault(cluster, monkeypatch, fault, words):
    members, ours = Cluster.load(cluster).members, cluster.read_text()
    theirs = ours
    if fault == "theirs":
        ours = ours.replace(members["b"].certificate, make_identity("b")[1])
    elif fault == "ours":
        theirs = theirs.replace(members["a"].certificate, make_identity("a")[1])
    elif fault == "expired":
        monkeypatch.setattr(identity, "_LIFETIME", timedelta(hours=-1))
        key, certificate = make_identity("b")
        cluster.with_name("b.key").write_text(key)
        ours = theirs = ours.replace(members["b"].certificate, certificate)
    elif fault == "swapped":
        b, c = (f':{members[name].address[1]}"' for name in "bc")
        ours = ours.replace(b, "?").replace(c, b).replace("?", c)
    cluster.with_name("a.toml").write_text(ours), cluster.with_name("b.toml").write_text(theirs)
    with contextlib.ExitStack() as stack:
        for name in "ac" if fault == "absent" else "abc":
            stack.enter_context(
                tc.Party(name, cluster.with_name("b.toml") if name == "b" else cluster)
            )
        timeout = 1 if fault else 20
        result = tercet(
            "ping", "--as", "a", "--cluster", cluster.with_name("a.toml"), "--timeout", timeout
        )
    [about_b] = [line for line in result.output.splitlines() if line.startswith("b ")]
    assert words in about_b
    assert result.exit_code == bool(fault)
    assert fault == "swapped" or "c answers, and" in result.output


def test_a_new_attempt_does_not_hide_why_the_last_one_failed(cluster, monkeypatch):
    monkeypatch.setattr(handshake, "_STALL_SECONDS", 600)
    members = Cluster.load(cluster)
    call = Call(Credentials("a", members, None), "b", None)
    while "nothing listens" not in call.trouble:
        next(call.steps)
    with socket.create_server(members.members["b"].address) as mute, contextlib.closing(call.steps):
        while not select.select([mute], [], [], 0.01)[0]:
            next(call.steps)
        next(call.steps)
        assert "nothing listens" in call.trouble
        monkeypatch.setattr(handshake, "_STALL_SECONDS", 0)
        assert "listens there, but does not answer" in call.trouble
