"""The device pool: batches, back-pressure, credits, failures and draining."""

import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

import lattice_reference as reference
import tercet as tc
from lattice_reference import EDGE_PRIMES, uniform
from tercet import lattice
from tercet.lattice import DevicePool, transforms

Q, WIDE = EDGE_PRIMES[0], EDGE_PRIMES[-1]
X = uniform(64, Q)
EXPECTED = reference.ntt(X, Q)
LONG = 30  # Seconds that only a hang takes.


class Watched(lattice.ProcessorDevice):
    """Records its batches, and finishes none while its gate is shut."""

    name = "watched"

    def __init__(self, is_shut=False):
        self.batches, self.flying, self.most_flying = [], 0, 0
        self.gate, self.is_waiting = threading.Event(), threading.Event()
        if not is_shut:
            self.gate.set()

    @property
    def sizes(self):
        return [size for _, _, size in self.batches]

    def start(self, batch):
        self.batches.append((batch.kind, batch.moduli, len(batch.operands[0])))
        self.flying += 1
        self.most_flying = max(self.most_flying, self.flying)
        run = super().start(batch)

        def finish():
            self.is_waiting.set()
            assert self.gate.wait(LONG)
            self.flying -= 1
            return run()

        return finish

    def hold(self, pool):
        """Keep the runner busy with one request."""
        pool.ntt(X, Q)
        assert self.is_waiting.wait(LONG)


class Failing(lattice.ProcessorDevice):
    """Fails under the wide prime."""

    name = "failing"

    def __init__(self, way):
        self.way = way

    def start(self, batch):
        if batch.moduli != (WIDE,):
            return super().start(batch)
        if self.way == "start":
            raise OSError("unplugged")
        return {"finish": lambda: 1 / 0, "exit": exit_now, "shape": lambda: X}[self.way]


def exit_now():
    raise SystemExit("gone")


def test_a_declared_work_size_fills_batches():
    device = Watched()
    with DevicePool([device], batch_size=4, patience=60) as pool:
        pool.expect(10)
        futures = [pool.ntt(X, Q) for _ in range(10)]
        assert all(np.array_equal(x.result(LONG), EXPECTED) for x in futures)
    assert device.sizes == [4, 4, 2]


def test_a_short_batch_never_hangs():
    with DevicePool(batch_size=8) as pool:
        pool.expect(100)
        assert np.array_equal(pool.ntt(X, Q).result(LONG), EXPECTED)
    with DevicePool(batch_size=8, patience=60) as pool:
        assert np.array_equal(pool.ntt(X, Q).result(LONG), EXPECTED)
        pool.expect(100)
        last = pool.ntt(X, Q)
    assert last.done()


def test_a_queue_too_small_for_its_batches_never_hangs():
    with DevicePool(batch_size=8, capacity=3, patience=60) as pool, ThreadPoolExecutor(1) as thread:
        pool.expect(100)
        submitted = thread.submit(lambda: [pool.ntt([X, X], q) for q in EDGE_PRIMES * 3])
        futures = submitted.result(LONG)
    assert np.array_equal(futures[-3].result(0), [EXPECTED] * 2)


def test_batches_keep_kinds_moduli_and_lengths_apart():
    device = Watched(is_shut=True)
    with DevicePool([device], batch_size=4) as pool:
        device.hold(pool)
        for _ in range(3):
            pool.ntt(X, Q), pool.intt(X, Q), pool.ntt(X, WIDE), pool.ntt(X[:32], Q)
        device.gate.set()
    assert device.batches[1:] == [
        ("ntt", (Q,), 3),
        ("intt", (Q,), 3),
        ("ntt", (WIDE,), 3),
        ("ntt", (Q,), 3),
    ]


def test_a_full_queue_blocks_and_credits_limit_the_batches_in_flight():
    device = Watched(is_shut=True)
    with DevicePool([device], batch_size=1, capacity=5, credits=3) as pool:
        device.hold(pool)
        for _ in range(5):
            pool.ntt(X, Q)
        with ThreadPoolExecutor(1) as thread:
            one_too_many = thread.submit(pool.ntt, X, Q)
            assert not wait([one_too_many], 0.1).done
            device.gate.set()
    assert np.array_equal(one_too_many.result().result(0), EXPECTED)
    assert device.most_flying == 3


def test_a_large_request_is_split_among_all_devices():
    devices, x = [Watched(is_shut=True) for _ in range(3)], uniform((2, 7, 64), Q)
    with DevicePool(devices, batch_size=4, credits=1) as pool:
        future = pool.ntt(x, Q)
        assert all(device.is_waiting.wait(LONG) for device in devices)
        for device in devices:
            device.gate.set()
    assert np.array_equal(future.result(0), reference.ntt(x, Q))
    assert sorted(size for device in devices for size in device.sizes) == [2, 4, 4, 4]


def test_a_buffer_is_free_once_it_is_submitted():
    device, x = Watched(is_shut=True), X.copy()
    with DevicePool([device]) as pool:
        device.hold(pool)
        future = pool.ntt(x, Q)
        x[:] = 0
        device.gate.set()
    assert np.array_equal(future.result(0), EXPECTED)
    assert not x.any()


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ("start", OSError),
        ("finish", ZeroDivisionError),
        ("exit", SystemExit),
        ("shape", ValueError),
    ],
)
def test_a_failure_reaches_only_the_futures_concerned(way, cause):
    with DevicePool([Failing(way)], batch_size=2) as pool:
        pairs = [(pool.ntt([X] * 3, WIDE), pool.ntt(X, Q)) for _ in range(5)]
        with pytest.raises(lattice.DeviceError, match="'failing' failed"):
            transforms.forward(X.copy(), WIDE)
    for failed, served in pairs:
        assert isinstance(failed.exception(0).__cause__, cause)
        assert np.array_equal(served.result(0), EXPECTED)


def test_many_threads_with_mixed_kinds_and_a_failing_device():
    def client(seed):
        random, cases = np.random.default_rng(seed), []
        for k in range(40):
            q, rows = EDGE_PRIMES[random.integers(3)], random.integers(4)
            x = uniform((rows, 2, 1, 2 ** random.integers(5, 7)), q, 100 * seed + k)
            name = ("ntt", "intt", "dyadic_multiply")[random.integers(3)]
            arguments = (x, x[::-1], [q]) if name == "dyadic_multiply" else (x, q)
            pool.expect(random.integers(20))
            cases.append((getattr(pool, name)(*arguments), q, name, arguments))
        return cases

    pool = DevicePool([Failing("finish"), Watched(), Watched()], batch_size=5, capacity=12)
    with pool, ThreadPoolExecutor(12) as threads:
        cases = [case for listed in threads.map(client, range(12)) for case in listed]
    for future, q, name, arguments in cases:
        if future.exception(0):
            assert q == WIDE
        else:
            assert np.array_equal(future.result(), getattr(lattice, name)(*arguments))
    assert 0 < sum(bool(case[0].exception()) for case in cases) < len(cases) / 3


def test_leaving_by_an_error_still_drains_and_ends_the_runners():
    before = set(threading.enumerate())
    with pytest.raises(KeyError), DevicePool(batch_size=1) as pool:
        futures = [pool.ntt(X, Q) for _ in range(50)]
        raise KeyError
    assert all(np.array_equal(x.result(0), EXPECTED) for x in futures)
    assert "tercet-device" not in {x.name for x in set(threading.enumerate()) - before}


def test_a_callback_may_submit_to_a_full_queue_that_is_draining():
    device, later = Watched(is_shut=True), []
    with DevicePool([device], capacity=1) as pool:
        pool.ntt(X, Q).add_done_callback(lambda x: later.append(pool.intt([x.result()] * 4, Q)))
        device.gate.set()
    assert np.array_equal(later[0].result(0), [X] * 4)


def test_functions_use_the_pool_only_while_it_is_open_in_their_context():
    device, x, moduli = Watched(), X.copy(), EDGE_PRIMES[:2]
    keys = uniform((1, 2, 2, 64), moduli)
    switched = lattice.key_switch([X], keys, moduli)
    with DevicePool([device]):
        transforms.forward(x, Q)
        assert np.array_equal(x, EXPECTED)
        assert np.array_equal(lattice.intt(x, Q), X)
        lattice.dyadic_multiply(keys, keys, moduli)
        contextvars.Context().run(lattice.ntt, X, Q)
        assert [kind for kind, _, _ in device.batches] == ["ntt", "intt", "dyadic_multiply"]
        assert np.array_equal(lattice.key_switch([X], keys, moduli), switched)
        inside = contextvars.copy_context()
    served = len(device.batches)
    assert np.array_equal(inside.run(lattice.ntt, X, Q), lattice.ntt(X, Q))
    assert len(device.batches) == served > 3


def test_misuse_is_named():
    for settings in {"batch_size": 0}, {"capacity": 1.5}, {"credits": -1}, {"patience": np.nan}:
        with pytest.raises(tc.InputError, match=next(iter(settings))):
            DevicePool(**settings)
    for devices in [], ["gpu"], Watched(), [Watched]:
        with pytest.raises(tc.InputError, match="list of one or more devices"):
            DevicePool(devices)
    pool = DevicePool()
    with pytest.raises(tc.InputError, match="inside its `with` block"):
        pool.ntt(X, Q)
    with pool:
        with pytest.raises(tc.InputError, match="not below"):
            pool.intt(X + Q, Q)
        with pytest.raises(tc.InputError, match="power of two"):
            pool.ntt(X[:5], Q)
    with pytest.raises(tc.InputError, match="closed"):
        pool.ntt(X, Q)
    with pytest.raises(tc.InputError, match="only once"):
        pool.__enter__()
