"""Every AES path gives the standard's values, and so the same masks and digests."""

import numpy as np
import pytest

import tercet as tc
from native import HOST, Fenced, assert_matches_reference, call, run_tuned
from tercet.expr import aes, loop
from tercet.expr.loop import COUNTER, DIGEST, KEY, Operand, Sink
from tercet.expr.tree import argument
from tercet.kernels.base import WRITE_SLACK
from tercet.kernels.loops import Loop
from tercet.native import jit
from tercet.native.threads import Native
from tercet.runtime.local import LocalParties

PATHS = {HOST.without(*x).aes: HOST.without(*x) for x in [("aes",), ("vaes",), ("avx512",), ()]}
PATHS["narrow"] = HOST.without("avx2")
each_path = pytest.mark.parametrize("processor", PATHS.values(), ids=PATHS)

NIST_KEY = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c")
BLOCKS = [
    # FIPS 197, appendices B and C.1.
    (NIST_KEY, "3243f6a8885a308d313198a2e0370734", "3925841d02dc09fbdc118597196a0b32"),
    (bytes(range(16)), "00112233445566778899aabbccddeeff", "69c4e0d86a7b0430d8cdb78070b4c55a"),
    # SP 800-38A, F.1.1 and F.5.1.
    (NIST_KEY, "6bc1bee22e409f96e93d7e117393172a", "3ad77bb40d7a3660a89ecaf32466ef97"),
    (NIST_KEY, "f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff", "ec8cdf7398607cb0f2d21675ea9ea1e4"),
]


def words(*values):
    return np.array(values, np.uint64)


def schedule(key, processor):
    memory = Fenced(np.frombuffer(key.ljust(aes.SCHEDULE_BYTES, b"\0"), np.uint8), 0)
    if processor.aes != "openssl":
        expand = Native(jit.address_of(aes.render_key_schedule, processor), (), 1, 0)
        call(expand, [memory.address], 0, 1)
    return memory.data


def stream_kernel(count, offset):
    sink = Sink("store", 2, (loop.stream(0, 1, argument(offset)),))
    return Loop(*loop.linearise([KEY, COUNTER, Operand("dense", 8)], [sink]), count)


def digest_kernel(count, offset):
    sink = Sink("digest", 3, (loop.positions(1, argument(offset)), loop.load(2)), 0)
    return Loop(*loop.linearise([KEY, COUNTER, Operand("dense", 8), DIGEST], [sink]), count)


def test_the_reference_stream_is_the_standard_counter_mode():
    stream = aes.reference_stream(NIST_KEY, 0xF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF, 4)
    expected = "ec8cdf7398607cb0f2d21675ea9ea1e4362b7c3c6773516318a077d7fc5073ae"
    assert stream.tobytes().hex() == expected


@each_path
def test_the_key_schedule_is_that_of_the_standard(processor):
    if processor.aes == "openssl":
        assert schedule(NIST_KEY, processor)[:16].tobytes() == NIST_KEY
        return
    keys = [key.tobytes().hex() for key in schedule(NIST_KEY, processor).reshape(11, 16)]
    assert keys[0] == NIST_KEY.hex()
    assert keys[1] == "a0fafe1788542cb123a339392a6c7605"
    assert keys[10] == "d014f9a8c9ee2589e13f0cc8b6630ca6"


@each_path
@pytest.mark.parametrize(("key", "plain", "encrypted"), BLOCKS, ids=range(len(BLOCKS)))
def test_the_digest_of_one_word_is_one_standard_block(processor, key, plain, encrypted):
    position, word = np.frombuffer(bytes.fromhex(plain), np.uint64)
    operands = [schedule(key, processor), words(position), words(word), words(0, 0)]
    assert run_tuned(digest_kernel(1, 0), processor, operands)[3].tobytes().hex() == encrypted


@each_path
@pytest.mark.parametrize("counter", [0, 250, 2**32 - 9, 2**63 - 9, 2**64 - 1000])
def test_streams_and_digests_are_openssls(processor, counter):
    random = np.random.default_rng(counter)
    for count in (1, 7, 8, 9, 333):
        key, data = random.bytes(16), random.integers(0, 2**64, count, np.uint64)
        operands = [schedule(key, processor), words(counter), data]
        found = run_tuned(stream_kernel(count, 4), processor, operands, 3, WRITE_SLACK)[2]
        assert found.tobytes() == aes.reference_stream(key, counter + 4, count).tobytes()
        found = run_tuned(digest_kernel(count, 8), processor, [*operands, words(5, 6)], 3)[3]
        expected = aes.reference_digest(key, counter + 8, data) ^ words(5, 6)
        assert found.tobytes() == expected.tobytes()


@each_path
def test_one_loop_can_draw_and_digest_under_several_keys(processor):
    first, second = loop.stream(0, 2, argument(0)), loop.stream(1, 2, argument(40))
    sinks = [
        Sink("digest", 4, (loop.positions(2, argument(80)), first ^ second), 1),
        Sink("store", 3, (first, second)),
        Sink("digest", 5, (loop.positions(2, argument(160)), first), 0),
    ]
    code = loop.linearise([KEY, KEY, COUNTER, Operand("dense", 13), DIGEST, DIGEST], sinks)
    keys = [schedule(key, processor) for key in (NIST_KEY, bytes(range(16)))]
    operands = [*keys, words(77), np.zeros(13 * 75, np.uint8), words(0, 0), words(0, 0)]
    assert_matches_reference(Loop(*code, 75), processor, operands, WRITE_SLACK)


@pytest.mark.parametrize("dtype", [tc.fixed(24, 30), tc.fixed(10, 18, ring=64)], ids=["128", "64"])
def test_parties_on_different_processors_agree(dtype, each_effort):
    a, b, c = tc.hosts("a", "b", "c")

    @tc.computation(on=tc.replicated(a, b, c, dtype=dtype), inputs={"x": a, "y": b})
    def job(x, y):
        return tc.reveal(tc.relu(tc.narrow(x @ y, 64)) * x, to=c)

    x, y = np.random.default_rng(0).integers(-8, 8, (2, 19, 19)) / 8
    plan, arrays = job.prepare((x, y), {})
    mixes = [
        {"a": HOST, "b": HOST.without("avx512"), "c": HOST.without("aes")},
        {"a": HOST.without("aes"), "b": HOST.without("avx2"), "c": HOST},
    ]
    runs = [LocalParties(plan.compiled, mix) for mix in mixes]
    runs.append(LocalParties(plan.compiled, tuned=False))
    runs.append(LocalParties(plan.compiled))
    runs[-1].machines["b"] = LocalParties(plan.compiled, tuned=False).machines["b"]
    for parties in runs:
        np.testing.assert_array_equal(plan.results(parties.run(arrays)), np.maximum(x @ y, 0) * x)
