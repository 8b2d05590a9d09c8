"""Time an encrypted vector times a clear matrix beside TenSEAL, which needs `pip install tenseal`.

Tercet's time covers keys, encryption, the product, flooding and decryption. TenSEAL's covers
encryption, the product and decryption, and leaves out its keys. Both use the same threads.
"""

import argparse
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import tenseal

import tercet as tc
from tercet.native.threads import thread_count


def ours(x: Any, w: Any, bound: float | None) -> tuple[Callable[[], Any], int]:
    client, server = tc.hosts("client", "server")
    inputs = {"x": tc.Input(client, bound), "w": tc.Input(server, bound)}

    @tc.computation(on=tc.encrypted(client, server), inputs=inputs)
    def product(x: Any, w: Any) -> Any:
        return tc.reveal(x @ w, to=client)

    return lambda: product(x, w), product.explain(x, w).bytes


def theirs(x: Any, w: Any) -> Callable[[], Any]:
    context = tenseal.context(
        tenseal.SCHEME_TYPE.CKKS, 8192, coeff_mod_bit_sizes=[60, 40, 60], n_threads=thread_count()
    )
    context.global_scale = 2.0**40
    context.generate_galois_keys()
    plain = tenseal.plain_tensor(w)
    return lambda: np.array(tenseal.ckks_vector(context, x).matmul(plain).decrypt())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024)
    size, generator = parser.parse_args().size, np.random.default_rng(0)
    x, w = generator.uniform(-1, 1, size), generator.uniform(-1, 1, (size, size))

    def measured(call: Callable[[], Any], repeat: int) -> tuple[float, float]:
        return float(abs(call() - x @ w).max()), min(timeit.repeat(call, number=1, repeat=repeat))

    error, peer = measured(theirs(x, w), 2)
    print("| Engine | Time, ms | TenSEAL / it | Error | Traffic, MB |\n|---|--:|--:|--:|--:|")
    print(f"| TenSEAL CKKS | {1e3 * peer:,.0f} | 1 | {error:.1e} | |")
    for name, bound in ("bounds of 1", 1), ("default bounds", None):
        call, traffic = ours(x, w, bound)
        error, seconds = measured(call, 9)
        cells = f"{1e3 * seconds:.1f} | {peer / seconds:.0f} | {error:.1e} | {traffic / 1e6:.1f}"
        print(f"| Tercet, {name} | {cells} |")


if __name__ == "__main__":
    main()
