"""AES-128 as the source of every mask and digest: in registers, and by OpenSSL as the reference.

A stream is AES in counter mode: block n is the encryption of n as a big-endian 128-bit integer,
and gives two little-endian words. A digest is the XOR of the encryptions of (position, word), two
little-endian words, over positions that are never used twice.
"""

import numpy as np

from tercet.ir.types import Array
from tercet.native.processor import Processor
from tercet.native.routine import WORDS, Routine, Word

KEY_BYTES = 16
SCHEDULE_BYTES = 176  # Eleven round keys, of which the first is the key.

_X86 = {"vaes512": (8, ".512"), "vaes256": (4, ".256"), "aesni": (2, "")}


def reference_stream(key: bytes, counter: int, count: int) -> Array:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    cipher = Cipher(algorithms.AES(key), modes.CTR(counter.to_bytes(16, "big")))
    return np.frombuffer(cipher.encryptor().update(bytes(8 * count)), np.uint64)


def reference_digest(key: bytes, position: int, words: Array) -> Array:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    blocks = np.stack([np.arange(len(words), dtype=np.uint64) + np.uint64(position), words], axis=1)
    encrypted = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(blocks.tobytes())
    return np.asarray(np.bitwise_xor.reduce(np.frombuffer(encrypted, np.uint64).reshape(-1, 2)))


def stream(code: Routine, schedule: str, counters: str) -> str:
    """Eight words of the stream; the odd lanes of `counters` number their four blocks."""
    data = code.do(f"bitcast {WORDS} {counters} to <64 x i8>")
    picks = [64 if k < 8 else block + 23 - k for block in range(0, 64, 16) for k in range(16)]
    blocks = code.shuffle("<64 x i8>", data, "zeroinitializer", picks)
    return encrypt(code, schedule, code.do(f"bitcast <64 x i8> {blocks} to {WORDS}"))


def digest(code: Routine, schedule: str, positions: str, words: str, live: str) -> str:
    """Four blocks whose XOR is the digest of the lanes that `live` marks with all ones."""
    halves = []
    for odd in (0, 1):
        picks = [lane + odd + second for lane in range(0, 8, 2) for second in (0, 8)]
        blocks = encrypt(code, schedule, code.shuffle(WORDS, positions, words, picks))
        halves.append(code.do(f"and {WORDS} {blocks}, {code.shuffle(WORDS, live, live, picks)}"))
    return code.do(f"xor {WORDS} {halves[0]}, {halves[1]}")


def encrypt(code: Routine, schedule: str, blocks: str) -> str:
    """Encrypt the four blocks of a vector."""
    lanes, suffix = _X86.get(code.processor.aes, (2, ""))
    kind = f"<{lanes} x i64>"
    repeat = ", ".join(f"i32 {lane % 2}" for lane in range(lanes))
    keys = []
    for number in range(11):
        address = code.once(f"getelementptr <2 x i64>, ptr {schedule}, i64 {number}")
        key = code.once(f"load <2 x i64>, ptr {address}, align 1")
        keys.append(
            code.once(
                f"shufflevector <2 x i64> {key}, <2 x i64> poison, <{lanes} x i32> <{repeat}>"
            )
        )
    parts = []
    for first in range(0, 8, lanes):
        state = code.shuffle(WORDS, blocks, "poison", range(first, first + lanes))
        if code.processor.aes == "arm":
            parts.append(_arm_rounds(code, state, keys))
            continue
        state = code.do(f"xor {kind} {state}, {keys[0]}")
        for key in keys[1:]:
            name = f"llvm.x86.aesni.{'aesenclast' if key == keys[-1] else 'aesenc'}{suffix}"
            state = code.do(f"call {kind} @{name}({kind} {state}, {kind} {key})")
        parts.append(state)
    return code.join(parts, "i64", lanes)


def _arm_rounds(code: Routine, state: str, keys: list[str]) -> str:
    """Arm adds the round key before the S-box, and mixes the columns in a second instruction."""
    kind = "<16 x i8>"
    state = code.do(f"bitcast <2 x i64> {state} to {kind}")
    for number, key in enumerate(keys[:10]):
        key = code.once(f"bitcast <2 x i64> {key} to {kind}")
        state = code.do(f"call {kind} @llvm.aarch64.crypto.aese({kind} {state}, {kind} {key})")
        if number < 9:
            state = code.do(f"call {kind} @llvm.aarch64.crypto.aesmc({kind} {state})")
    return code.do(f"xor <2 x i64> {code.do(f'bitcast {kind} {state} to <2 x i64>')}, {keys[10]}")


def render_key_schedule(processor: Processor) -> str:
    """Expand a key in place (FIPS 197, 5.2), with no table look-up for a cache to betray."""
    code = Routine(processor)
    schedule = code.pointer(0)
    kind, name = "<2 x i64>", "llvm.x86.aesni.aesenclast"
    if processor.aes == "arm":
        kind, name = "<16 x i8>", "llvm.aarch64.crypto.aese"
    words = [code.do(f"load i32, ptr {code.at(schedule, k, 4)}, align 1") for k in range(4)]
    for constant in (1, 2, 4, 8, 16, 32, 64, 128, 27, 54):
        # With four equal columns and a zero key, a last round is the S-box alone.
        columns = code.splat(Word(code, words[-1]), "i32", 4)
        columns = code.do(f"bitcast <4 x i32> {columns} to {kind}")
        boxed = code.do(f"call {kind} @{name}({kind} {columns}, {kind} zeroinitializer)")
        boxed = code.do(f"bitcast {kind} {boxed} to <4 x i32>")
        word = code.do(f"extractelement <4 x i32> {boxed}, i32 0")
        word = code.do(f"call i32 @llvm.fshr.i32(i32 {word}, i32 {word}, i32 8)")
        word = code.do(f"xor i32 {word}, {constant}")
        for _ in range(4):
            word = code.do(f"xor i32 {word}, {words[-4]}")
            code.effect(f"store i32 {word}, ptr {code.at(schedule, len(words), 4)}, align 1")
            words.append(word)
    return code.text()
