"""Time the transforms beside Microsoft SEAL, and each device of the pool at each batch size.

    pip install tenseal '.[opencl]'
    python benchmarks/lattice_kernels.py [seal | devices]

A figure is the best of many elapsed times. Tercet's is a whole public call on one polynomial, on
one thread, with its checks and a new result. SEAL transforms a ciphertext's polynomials in place in
one call, whose time is divided among them. The two take turns, and their results are compared.
"""

import argparse
import functools
import time
from collections.abc import Callable

import numpy as np

from tercet import lattice

TARGETS = {30: 3.3, 50: 3.3, 60: 1.6}  # SEAL's time over Tercet's, by the prime's bits.
BATCH_SIZES = (1, 4, 16, 64, 256)
REQUESTS = 512


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def beside_seal(n: int, bits: int) -> dict[str, tuple[float, float]]:
    """SEAL's and Tercet's seconds for one transform in each direction."""
    import tenseal.sealapi as seal

    parameters = seal.EncryptionParameters(seal.SCHEME_TYPE.CKKS)
    moduli = seal.CoeffModulus.Create(n, [bits] * 3)  # It keeps the last for key switching.
    parameters.set_poly_modulus_degree(n)
    parameters.set_coeff_modulus(moduli)
    context = seal.SEALContext(parameters, True, seal.SEC_LEVEL_TYPE.NONE)
    cipher, evaluator, q = seal.Ciphertext(), seal.Evaluator(context), moduli[0].value()
    seal.Encryptor(context, seal.KeyGenerator(context).secret_key()).encrypt_zero_symmetric(cipher)
    count = cipher.size() * cipher.coeff_modulus_size()
    ways = {
        "inverse": (evaluator.transform_from_ntt_inplace, lattice.intt),
        "forward": (evaluator.transform_to_ntt_inplace, lattice.ntt),
    }

    def first_polynomial() -> np.ndarray:
        return np.array([cipher[k] for k in range(n)], np.uint64)

    x = first_polynomial()
    for theirs, ours in ways.values():
        theirs(cipher)
        x = ours(x, q)
        assert np.array_equal(x, first_polynomial()), "SEAL and Tercet disagree"
    best = dict.fromkeys(ways, (np.inf, np.inf))
    for _ in range(500):
        for name, (theirs, ours) in ways.items():
            peer = seconds(functools.partial(theirs, cipher)) / count
            own = min(seconds(functools.partial(ours, x, q)) for _ in range(count))
            best[name] = min(best[name][0], peer), min(best[name][1], own)
    return best


def report_seal() -> None:
    print(f"{'n':>6} {'bits':>4} {'':8} {'SEAL us':>8} {'Tercet us':>9} {'ratio':>6} {'target':>6}")
    for n in 4096, 16384:
        for bits, target in TARGETS.items():
            for name, (peer, own) in sorted(beside_seal(n, bits).items()):
                times = f"{1e6 * peer:8.1f} {1e6 * own:9.1f} {peer / own:6.2f} {target:6.1f}"
                print(
                    f"{n:6} {bits:4} {name:8} {times}{'' if peer / own >= target else '  missed'}"
                )


def throughput(device: lattice.Device, batch_size: int, name: str, *arguments: object) -> float:
    """Requests of one item a second, from the first request to the last result."""
    expected, best = getattr(lattice, name)(*arguments), np.inf
    with lattice.DevicePool([device], batch_size=batch_size) as pool:
        for _ in range(4):
            start = time.perf_counter()
            pool.expect(REQUESTS)
            futures = [getattr(pool, name)(*arguments) for _ in range(REQUESTS)]
            results = [future.result() for future in futures]
            best = min(best, time.perf_counter() - start)
            assert all(np.array_equal(result, expected) for result in results)
    return REQUESTS / best


def report_devices(n: int = 4096) -> None:
    moduli = lattice.find_primes(2, 50, n)
    pair = np.random.default_rng(0).integers(0, min(moduli), (2, 2, n), np.uint64)
    one = pair[0, 0], moduli[0]
    work = {"ntt": one, "intt": one, "dyadic_multiply": (pair, pair, moduli)}
    devices: list[lattice.Device] = [lattice.ProcessorDevice()]
    try:
        devices += lattice.opencl_devices()
    except lattice.DeviceError as error:
        print(f"Without OpenCL: {error}")
    print(f"Requests a second at n = {n}, by batch size")
    for device in devices:
        print(f"{device.name:20.20}", *(f"{size:8}" for size in BATCH_SIZES))
        for name, arguments in work.items():
            rates = (throughput(device, size, name, *arguments) for size in BATCH_SIZES)
            print(f"  {name:18}", *(f"{rate:8,.0f}" for rate in rates))


def main() -> None:
    reports = {"seal": report_seal, "devices": report_devices}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("report", nargs="?", choices=reports, help="both if left out")
    chosen = parser.parse_args().report
    for name in [chosen] if chosen else reports:
        reports[name]()


if __name__ == "__main__":
    main()
