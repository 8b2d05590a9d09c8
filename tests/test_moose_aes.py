"""The AES circuit against `cryptography`, and Moose's `decrypt`."""

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import tercet.moose as pm
from moose_programs import ROLES, a, b, c, rep, run
from tercet.moose import aes
from tercet.moose.predictors.linear_predictor import LinearClassifier, PostTransform
from tercet.moose.predictors.predictor import AesWrapper

random = np.random.default_rng(0)
KEY, VALUES = random.bytes(16), np.array([[1.5, -2.3, 0], [-(2.0**-30), 3e12, -7e15]])


def bits(data):
    return np.unpackbits(np.frombuffer(data, np.uint8)).astype(bool)


def encrypted(values):
    def element(value):
        nonce, plain = random.bytes(12), int(value * 2**40).to_bytes(16, signed=True)
        return bits(nonce + AESGCM(KEY).encrypt(nonce, plain, None)[:16])

    return np.stack([element(x) for x in values.flat], 1).reshape(224, *values.shape)


def shares_of_key(name, roles):
    shares = [bits(random.bytes(16)), bits(random.bytes(16))]
    shares.append(shares[0] ^ shares[1] ^ bits(KEY))
    return {
        f"{name}/{role}/share{j % 3}": shares[j % 3]
        for k, role in enumerate(roles)
        for j in (k, k + 1)
    }


def decryption(at, dtype=None):
    tensor = pm.AesTensorType(dtype or pm.fixed(24, 40))

    @pm.computation
    def computation(key: pm.Argument(rep, vtype=pm.AesKeyType()), x: pm.Argument(a, vtype=tensor)):
        return pm.cast(pm.decrypt(key, x, at), pm.float64, b)

    return computation


def test_the_circuit_is_aes():
    keys, blocks = ([random.bytes(16) for _ in range(64)] for _ in range(2))
    ciphers = [Cipher(algorithms.AES(key), modes.ECB()).encryptor() for key in keys]
    expected = [cipher.update(x) for cipher, x in zip(ciphers, blocks, strict=True)]
    keys, blocks, expected = (np.stack(list(map(bits, x)), 1) for x in (keys, blocks, expected))
    assert (aes.encrypt(keys, blocks) == expected).all()


@pytest.mark.parametrize(("at", "learners"), [(rep, "b"), (c, "ccb")], ids=["shared", "host"])
def test_decrypt_reads_what_gcm_wrote(at, learners):
    arguments = {"x": encrypted(VALUES), **shares_of_key("key", ROLES)}
    np.testing.assert_allclose(run(decryption(at), **arguments)["output_0"], VALUES, 0, 2e-11)
    explanation = pm.LocalMooseRuntime(ROLES).explain(decryption(at), arguments)
    assert "".join(x.receivers[0] for x in explanation.disclosures if x.source.line) == learners
    assert explanation.rounds < 50


def test_keys_and_ciphertexts_are_checked():
    good = {"x": encrypted(VALUES), **shares_of_key("key", ROLES)}
    for words, change in {
        "must be equal": {"key/c/share0": ~good["key/c/share0"]},
        "224 bits": {"x": good["x"][1:]},
        "takes bool": {"x": good["x"] / 2},
    }.items():
        with pytest.raises(RuntimeError, match=words):
            run(decryption(rep), **good | change)
    with pytest.raises(RuntimeError, match=r"fixed\(24, 40\)"):
        run(decryption(rep, pm.fixed(14, 23)), **good)


def test_a_wrapped_predictor_scores_encrypted_rows():
    rows, roles = random.normal(size=(2, 3)), ["alice", "bob", "carole"]
    predictor = AesWrapper(LinearClassifier)([[1, 2, -3]], [0.5], PostTransform.SIGMOID)
    arguments = {"aes_data": encrypted(rows), **shares_of_key("aes_key", roles)}
    [scores] = pm.LocalMooseRuntime(roles).evaluate_computation(predictor(), arguments).values()
    np.testing.assert_allclose(scores, rows @ [[1], [2], [-3]] + 0.5, atol=1e-9)
