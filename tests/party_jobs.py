"""Jobs for the tests of networked runs, and a party that misbehaves in a process of its own."""

import os
import signal
import socket
import sys
import time

import numpy as np

import tercet as tc
from tercet.runtime.network.frames import DATA

a, b, c, d, e = tc.hosts(*"abcde")
mpc = tc.replicated(a, b, c)
ONES = {"a": {"x": np.ones(4)}, "b": {"y": np.ones(4)}, "c": {}}


@tc.computation(on=mpc, inputs={"x": a, "y": tc.Input(b, bound=100)})
def product(x, y, factor=1):
    z = tc.narrow(x * y, 1000) * factor
    return {"a": tc.reveal(z, to=a), "c": tc.reveal(z.sum(), to=c)}


@tc.computation(on=mpc, inputs={"x": a, "y": b})
def everything(x, y):
    z = tc.fori_loop(0, 2, lambda i, z: np.maximum(z @ (y.T @ y), x[i]), x)
    return tc.reveal(z * x, to=a)


@tc.computation(on=mpc, inputs={"x": a, "y": b})
def endless(x, y):
    return tc.reveal(tc.fori_loop(0, 10**9, lambda i, z: z * y, x), to=[a, b, c])


@tc.computation(on=mpc, inputs={"x": a, "y": b})
def fit(x, y):
    return {"w": tc.keep(x * y)}


@tc.computation(on=mpc, inputs={"w": mpc, "rows": d})
def score(w, rows):
    return tc.reveal(rows @ w, to=e)


@tc.computation(on=mpc, inputs={"w": mpc})
def show(w):
    return tc.reveal(w, to=c)


def misbehave(cluster, name, fault):
    def strike(done, total):
        if done < 10:
            return
        links = party.main._links
        if fault.startswith("SIG"):
            os.kill(os.getpid(), getattr(signal, fault))
            time.sleep(600)
        with links._lock:
            for link in links._active.values():
                if fault == "cut":
                    link.socket.shutdown(socket.SHUT_RDWR)
                elif fault == "frame":
                    link.send(DATA, [bytes(3)])
                else:
                    link.socket.send(bytes(range(256)))
        time.sleep(600)

    with tc.Party(name, cluster) as party:
        party.main.run(endless, ONES[name], strike)


if __name__ == "__main__":
    misbehave(*sys.argv[1:])
