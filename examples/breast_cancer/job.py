"""Logistic regression on a clinic's and a lab's columns. Only the clinic learns the weights."""

import numpy as np

import tercet as tc

clinic, lab, auditor = tc.hosts("clinic", "lab", "auditor")
mpc = tc.replicated(clinic, lab, auditor)  # dtype=tc.fixed(24, 30) unless given


def standardise(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


@tc.computation(on=mpc, inputs={"a": clinic, "b": lab, "y": tc.Input(clinic, bound=1)})
def train(a, b, y, steps=100):
    x = np.concatenate([standardise(a), standardise(b)], axis=1)

    def step(i, w):
        return w - 0.5 * x.T @ (tc.sigmoid(x @ w) - y) / len(y)

    return tc.reveal(tc.fori_loop(0, steps, step, np.zeros(x.shape[1])), to=clinic)
