"""What a request and a reply show, seen from inside each party."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import tercet as tc
from support import alice, bob
from tercet.compiler.audit import audit
from tercet.ir.errors import AuditError
from tercet.ir.types import Literal
from tercet.ir.views import View
from tercet.lattice import transforms
from tercet.lattice.encryption.integers import Integers
from tercet.lattice.encryption.packing import ByCoefficients, BySlots
from tercet.lattice.encryption.parameters import (
    MODULUS_BITS,
    Encoding,
    Product,
    choose,
    largest_noise,
)
from tercet.lattice.encryption.sampling import Sampler
from tercet.lattice.encryption.scheme import Exchange, word_count
from tercet.lattice.primes import find_primes

KEY, JOINT, BLIND = (np.full(16, k, np.uint8) for k in range(3))
SIZES = (1, 2, 3, 1000)
X, ZEROS = np.zeros((1, 2, 3), np.int64), np.zeros(2000, np.int64)
WEIGHTS = [np.full((1, 3, 1000), value) for value in (1, 2**20)]  # Both give results of zero.


def exchange_of(sizes=SIZES):
    products = (Product(sizes, Encoding(0, 2**20), Encoding(0, 2**20)),)
    size, total = sizes[0] * sizes[1] * sizes[3], Encoding(0, 2**42)
    return Exchange(choose(products, total.magnitude), products, (View.of((size,)),), total, size)


def reply_to(exchange, weights):
    return exchange.evaluate(BLIND, JOINT, exchange.encrypt(KEY, JOINT, X), ZEROS, weights)


def whole(integers):
    return sum(limb.astype(object) * weight for limb, weight in integers.limbs)


def noises(exchange):
    phases = (next(exchange.phases(KEY, reply_to(exchange, w))) for w in WEIGHTS)
    return [noise.as_floats(0).ravel() for _, noise in phases]


def test_a_replys_noise_does_not_depend_on_the_evaluators_values():
    exchange = exchange_of()
    small, large = noises(exchange)
    flood = 2.0**exchange.parameters.flood_bits
    assert stats.kstest(small, stats.uniform(-flood, 2 * flood).cdf).pvalue > 0.001
    assert abs(small - large).max() * small.size < flood * 2.0**-40
    unflooded = replace(exchange, parameters=replace(exchange.parameters, flood_bits=0))
    assert stats.ks_2samp(*noises(unflooded)).pvalue < 1e-9


def test_the_first_part_of_a_reply_is_no_multiple_of_the_weights():
    exchange = exchange_of()
    reply, parameters = reply_to(exchange, WEIGHTS[0] * 0), exchange.parameters
    a = reply[word_count(exchange.reply_shapes[:1]) :][: parameters.degree].copy()
    transforms.inverse(a, parameters.primes[0])
    assert stats.kstest(a / parameters.primes[0], "uniform").pvalue > 0.001


def test_a_reply_has_one_coefficient_for_each_result_and_each_is_masked():
    exchange = exchange_of()
    parameters, reply = exchange.parameters, reply_to(exchange, WEIGHTS[1])
    (packing,), primes = parameters.packings, parameters.primes
    first_parts = packing.counts[1] * packing.counts[3] * parameters.degree
    assert reply.size == len(primes) * (first_parts + 2000) + len(parameters.plain_primes) * 2000
    ((phases, noise),) = exchange.phases(KEY, reply)
    message = (phases[0].astype(object) - whole(noise)) % primes[0]
    assert stats.kstest(message.astype(float).ravel() / primes[0], "uniform").pvalue > 0.001
    assert not exchange.decrypt(KEY, reply, ZEROS).wrapped().any()


def test_results_that_are_in_no_total_stay_masked():
    exchange = replace(exchange_of(), places=(Literal([7, -1]),), size=2)
    x, prime = X + 1, exchange.parameters.plain_primes[0]
    reply = exchange.evaluate(BLIND, JOINT, exchange.encrypt(KEY, JOINT, x), ZEROS[:2], WEIGHTS[0])
    assert exchange.decrypt(KEY, reply, ZEROS[:2]).wrapped().tolist() == [3, 0]
    ((phases, noise),) = exchange.phases(KEY, reply)
    message = (phases[0].astype(object) - whole(noise)) % prime
    assert stats.kstest(message.astype(float).ravel() / prime, "uniform").pvalue > 0.001


def test_a_request_is_uniform_and_fresh_at_each_run():
    exchange = exchange_of()
    request = exchange.encrypt(KEY, JOINT, X)[: exchange.parameters.degree]
    assert stats.kstest(request / exchange.parameters.primes[0], "uniform").pvalue > 0.001
    assert not np.any(request == exchange.encrypt(BLIND, JOINT, X)[: request.size])


def test_secrets_and_errors_have_the_standards_distributions():
    sampler = Sampler(KEY)
    error, secret = (
        whole(draw((50_000,))).astype(int) for draw in (sampler.error, sampler.ternary)
    )
    assert abs(error.mean()) < 0.05 and 3.2 < error.std() < 3.3 and abs(error).max() <= 21
    assert stats.chisquare(np.bincount(secret + 1, minlength=3)).pvalue > 0.001
    for bits in 5, 61, 62, 130:
        values = whole(sampler.signed((5000,), bits))
        assert -(2**bits) <= values.min() < -0.9 * 2**bits < 0.9 * 2**bits < values.max() < 2**bits


@pytest.mark.parametrize("bits", [1, 20, 54, 110, 250])
@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (1, 1, 1024, 1024), (10**5, 1, 2, 1)])
def test_parameters_are_within_the_table_and_hold_the_worst_case(sizes, bits):
    product = Product(sizes, Encoding(0, 2**bits), Encoding(0, 2**bits))
    if (parameters := choose([product], magnitude := sizes[2] * 4**bits)) is None:
        assert bits == 250 and sizes[0] > 1
        return
    (packing,) = parameters.packings
    noise = largest_noise(product, packing, parameters.plain_primes)
    assert isinstance(packing, BySlots if sizes[0] > 1 else ByCoefficients)
    assert math.prod(parameters.primes) < 2 ** MODULUS_BITS[parameters.degree]
    assert len(set(parameters.primes)) == len(parameters.primes)
    assert math.prod(parameters.plain_primes) > 2 * magnitude
    assert math.prod(parameters.noise_primes) > 2 * (2**parameters.flood_bits + noise)
    assert 2**parameters.flood_bits >= 2**40 * noise * math.prod(packing.kept)


def test_integers_of_any_size_survive_their_residues():
    primes = find_primes(5, 50, 4096)
    values = np.array([0.0, -0.5, 1.5, 7.25e-9, -3e40, 2.0**140, np.pi])
    residues = (Integers.of(values, 80, 221).modulo(prime) for prime in primes)
    integers = Integers.from_residues(residues, primes)
    assert whole(integers).tolist() == [round(Fraction(x) * 2**80) for x in values]
    assert np.array_equal(integers.as_floats(80), values)


@pytest.mark.parametrize("leak", ["known seed", "reused seed", "plain request", "undeclared"])
def test_the_audit_rejects_planted_leaks(leak):
    @tc.computation(on=tc.encrypted(alice, bob), inputs={"x": alice, "w": bob})
    def two_products(x, w):
        return tc.reveal((x * w, (x + 1) * w), to=alice)

    compiled = two_products.prepare((1.0, 2.0), {})[0].compiled
    nodes, disclosures = compiled.graph.nodes, compiled.circuit.disclosures
    first, second = (node for node in nodes if node.op == "evaluate")
    if leak == "known seed":
        first.args = (first.args[1], *first.args[1:])
    elif leak == "reused seed":
        second.args = (first.args[0], *second.args[1:])
    elif leak == "plain request":
        first.args[2].args = (next(node for node in nodes if node.op == "input"),)
    with pytest.raises(AuditError, match="not masked"):
        audit(compiled.graph, [] if leak == "undeclared" else disclosures)
