"""Links on loopback, without any computation."""

import contextlib
import os
import random
import socket
import ssl
import threading
import time

import numpy as np
import pytest

import tercet as tc
from clusters import together, trial_cluster
from tercet.runtime.network import Cluster, Endpoint, Interrupted, PeerStopped, make_identity
from tercet.runtime.network.frames import (
    BEAT,
    DATA,
    HELLO,
    MESSAGE,
    PIECE,
    PING,
    READY,
    STOP,
    header,
)
from tercet.runtime.network.trust import Credentials


@pytest.fixture
def cluster(tmp_path):
    return Cluster.load(trial_cluster(tmp_path, "abc"))


@pytest.fixture
def endpoints(cluster):
    opened = {name: Endpoint(name, cluster, None, 20) for name in "abc"}
    yield opened
    together({name: endpoint.close for name, endpoint in opened.items()})


@pytest.fixture
def links(endpoints):
    return connected({name: endpoint.links("") for name, endpoint in endpoints.items()})


def others(name, names="abc"):
    return [peer for peer in names if peer != name]


def each(links, act):
    return together({name: lambda name=name: act(name, links[name]) for name in links})


def connected(links):
    assert set(each(links, lambda name, own: own.connect(others(name, links))).values()) == {None}
    return links


def greet(name, own, names="abc"):
    own.connect(others(name, names))
    replies = own.swap({peer: f"{name}>{peer}".encode() for peer in others(name, names)})
    own.finish()
    return replies == {peer: f"{peer}>{name}".encode() for peer in others(name, names)}


def assert_work(links):
    assert each(links, lambda name, own: greet(name, own, links)) == dict.fromkeys(links, True)


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def inject(links, peer, *records):
    """Bytes of the test's choosing, properly encrypted."""
    with links._lock:
        for record in records:
            links._active[peer].tls.write(record)
        links._active[peer].flush()


def test_frames_of_any_size_cross_in_all_directions_at_once(links):
    edges = [0, 1, 2**14 - 8, 2**14 - 7, 2**14, PIECE - 1, PIECE, PIECE + 1, 2 * PIECE, 20_000_000]
    data = np.random.default_rng(0).integers(0, 256, max(edges) + 256, np.uint8)

    def play(name, own):
        generator = random.Random(name)

        def cut(array):  # Sender and receiver need not cut a frame alike, and parts may be empty.
            return np.split(array, sorted(generator.choices([0, 1, len(array) // 3, PIECE], k=3)))

        for size in edges:
            got = {peer: np.zeros(size, np.uint8) for peer in others(name)}
            sends = {peer: cut(data[ord(name) :][:size]) for peer in got}
            own.exchange(sends, {peer: cut(array) for peer, array in got.items()})
            own.exchange({}, {})
            assert all(np.array_equal(got[peer], data[ord(peer) :][:size]) for peer in got)

    assert each(links, play) == dict.fromkeys("abc")


def test_links_use_tls_13_and_are_kept_between_runs(links):
    first = dict(links["a"]._active)
    assert {link.tls.version() for link in first.values()} == {"TLSv1.3"}
    assert_work(links), assert_work(links)
    assert links["a"]._kept == first


def test_a_message_has_a_limit_at_both_ends(links):
    with pytest.raises(tc.InputError, match="1 MiB"):
        links["a"].swap({"b": bytes(2**20 + 1)})
    inject(links["b"], "a", header(MESSAGE, 2**40))
    with pytest.raises(tc.PeerError, match="b sent a message that is too long"):
        links["a"].swap({"b": b""})


def test_a_closed_link_is_noticed_while_waiting_for_another_peer(links):
    links["c"]._active["a"].socket.shutdown(socket.SHUT_RDWR)
    with pytest.raises(tc.PeerError, match="c closed its link"):
        links["a"].exchange({}, {"b": [bytearray(1)]})  # b is alive, and never sends.


def test_a_peer_that_has_finished_and_left_is_no_fault(links):
    links["c"].finish(), links["c"].close()
    threading.Timer(1, links["b"].exchange, [{"a": [b"x"]}, {}]).start()
    links["a"].exchange({}, {"b": [got := bytearray(1)]})
    assert got == b"x"


def test_the_culprit_is_named_from_the_middle_of_a_large_frame(links):
    frame = [np.zeros(50_000_000, np.uint8)]
    links["c"]._active["a"].socket.shutdown(socket.SHUT_RDWR)  # Only a can see this.
    with pytest.raises(tc.PeerError, match="c closed its link"):
        links["a"].exchange({"b": frame}, {})
    links["a"].abort("peer", "c")
    with pytest.raises(PeerStopped, match=r"c failed.*says a") as caught:
        links["b"].exchange({}, {"a": frame})
    assert caught.value.party == "c"


@pytest.mark.parametrize("words", [b"peer \x1b[2J", b"\xff\x1b[2J", b"peer a"])
def test_a_notice_cannot_put_words_in_an_error(links, words):
    inject(links["b"], "a", header(STOP, len(words)) + words)
    with pytest.raises(tc.PeerError) as caught:
        links["a"].swap({"b": b""})
    assert caught.value.party == "b"
    assert str(caught.value).isprintable()


@pytest.mark.parametrize("stop", ["interrupt", "close"])
def test_another_thread_can_stop_a_run(links, stop):
    threading.Timer(0.1, getattr(links["a"], stop)).start()
    with pytest.raises(Interrupted):
        links["a"].swap({"b": b""})
    links["a"].abort("interrupted")
    with pytest.raises(PeerStopped, match="a was interrupted"):
        links["c"].swap({"a": b""})


def test_a_peer_that_is_up_but_does_not_run_is_not_awaited_forever(endpoints, links):
    assert_work(links)
    for endpoint in endpoints.values():
        endpoint.timeout = 0.3
    with pytest.raises(tc.PeerError, match="a has not started this run; c has not started"):
        links["b"].connect("ac")
    links["b"].abort("peer", "a")
    eventually(lambda: "b" not in links["a"]._kept | links["c"]._kept)
    for endpoint in endpoints.values():
        endpoint.timeout = 20
    assert_work(links)


@pytest.mark.parametrize("name", "abc")
def test_a_peer_may_restart_between_runs(cluster, endpoints, links, name):
    assert_work(links)

    def play(own_name, own):
        if own_name == name:  # The others have begun by now, on the old links.
            time.sleep(0.05)
            endpoints[name].close()
            endpoints[name] = Endpoint(name, cluster, None, 20)
            own = endpoints[name].links("")
        return greet(own_name, own)

    assert each(links, play) == dict.fromkeys("abc", True)


def test_channels_run_at_the_same_time_and_leave_nothing_behind(endpoints):
    def play(name, channel):
        with contextlib.closing(endpoints[name].links(channel)) as own:
            own.connect(others(name))
            replies = own.swap(dict.fromkeys(others(name), channel.encode()))
            own.finish()
        return set(replies.values()) == {channel.encode()}

    before = len(os.listdir("/dev/fd"))
    calls = {(n, k): lambda n=n, k=k: play(n, f"run {k}") for n in "abc" for k in range(8)}
    assert set(together(calls).values()) == {True}
    eventually(lambda: len(os.listdir("/dev/fd")) <= before)
    assert not any(x._channels or x._unclaimed or x._leaving for x in endpoints.values())


def test_strangers_do_not_disturb_a_run(cluster, endpoints):
    generator = random.Random(1)
    links = {name: endpoint.links("") for name, endpoint in endpoints.items()}
    with contextlib.ExitStack() as stack:
        for _ in range(3):
            for member in [*cluster.members.values()] * 40:
                stranger = stack.enter_context(socket.create_connection(member.address))
                stranger.send(generator.choice([b"", b"\x16\x03\x01", b"GET / HTTP/1.1\r\n\r\n"]))
            assert_work(links)
        assert all(len(endpoint._callers) <= 64 for endpoint in endpoints.values())


@pytest.mark.parametrize("flaw", ["no certificate", "unlisted certificate", "TLS 1.2", None])
def test_only_a_pinned_certificate_over_tls_13_gets_an_answer(cluster, endpoints, tmp_path, flaw):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["tercet/1"])
    own = cluster.key_path("a").read_text(), cluster.members["a"].certificate
    (tmp_path / "pem").write_text("".join(make_identity("a") if "unlisted" in str(flaw) else own))
    if flaw != "no certificate":
        context.load_cert_chain(tmp_path / "pem")
    if flaw == "TLS 1.2":
        context.maximum_version = ssl.TLSVersion.TLSv1_2
    answer, plain = b"", socket.create_connection(cluster.members["b"].address, 20)
    with plain, contextlib.suppress(ssl.SSLError, ConnectionError), context.wrap_socket(plain) as x:
        x.send(header(PING, 0))
        answer = x.recv(8)
    assert answer == (b"" if flaw else header(READY, 0))


def damaged(generator, data):
    data = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(len(data) + 1)
        data[at : at + generator.choice([0, 1, 1, 8])] = generator.randbytes(
            generator.randint(0, 2)
        )
    return bytes(data)


def test_fuzzed_handshakes_leave_the_listener_working(cluster, endpoints):
    generator, address = random.Random(2), cluster.members["b"].address
    context, outgoing = Credentials("a", cluster, None).client, ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing).do_handshake()
    client_hello = outgoing.read()
    for _ in range(300):
        with socket.create_connection(address, 20) as plain, contextlib.suppress(OSError):
            plain.send(damaged(generator, client_hello))
            plain.shutdown(socket.SHUT_WR)
            plain.recv(2**14)
    for _ in range(100):
        with context.wrap_socket(socket.create_connection(address, 20)) as secured:
            secured.send(damaged(generator, header(HELLO, 4) + b"fuzz"))
    assert_work({name: endpoint.links("") for name, endpoint in endpoints.items()})
    eventually(lambda: not endpoints["b"]._callers and not endpoints["b"]._unclaimed)


def test_fuzzed_frames_are_read_rightly_or_blamed_on_their_sender(endpoints):
    generator, outcomes = random.Random(3), []
    links = {name: endpoints[name].links("") for name in "ab"}
    for _ in range(150):
        connected(links)
        body = generator.randbytes(generator.choice([1, 40, 20_000]))
        beats, start = header(BEAT, 0) * generator.randrange(3), header(DATA, len(body))
        stream = generator.choice(
            [
                beats + start + body,
                beats + start + body[:-1],
                damaged(generator, beats + start) + body,
                header(generator.randrange(10), generator.choice([0, len(body), 2**55])) + body,
            ]
        )
        with links["b"]._lock:  # So that no heartbeat follows.
            link = links["b"]._active.pop("a")
        link.tls.write(stream), link.flush(), endpoints["b"].see_off(link)
        memory = np.zeros(len(body) + 16, np.uint8)
        try:
            links["a"].exchange({}, {"b": np.array_split(memory[8:-8], 3)})
        except tc.PeerError as error:
            assert error.party == "b"
            outcomes.append(False)
        else:
            assert start + memory[8:-8].tobytes() in stream
            outcomes.append(True)
        assert outcomes[-1] or stream != beats + start + body
        assert not memory[:8].any() and not memory[-8:].any()
        links["a"].abort("peer", "b")
    assert 20 < sum(outcomes) < 100
