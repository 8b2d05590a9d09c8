"""Ten programs that nothing was tuned for. They are written as the workloads are."""

from __future__ import annotations

from typing import Any

import numpy as np

from workloads import Array, Workload


def uniform(*shapes: Any, bound: float = 1) -> Any:
    return lambda rng: [rng.uniform(-bound, bound, shape) for shape in shapes]


def standardise(xp: Any, sigmoid: Any, x: Any, y: Any) -> Any:
    z = x + y
    return (z - z.mean(axis=0)) / z.std(axis=0)


def covariance(xp: Any, sigmoid: Any, x: Any, y: Any) -> Any:
    z = xp.concatenate([x, y], axis=1)
    z = z - z.mean(axis=0)
    return z.T @ z / (len(z) - 1)


def group_means(xp: Any, sigmoid: Any, age: Any, value: Any) -> Any:
    edges = np.linspace(-1, 1, 9)
    inside = (age[:, None] >= edges[:-1]) & (age[:, None] < edges[1:])
    return xp.where(inside, value[:, None], 0).mean(axis=0) / inside.mean(axis=0)


def winsorise(xp: Any, sigmoid: Any, x: Any, y: Any) -> Any:
    z = x + y
    spread = xp.abs(z - z.mean()).mean()
    return xp.clip(z, -spread, spread).reshape(100, -1).mean(axis=1)


def k_means(xp: Any, sigmoid: Any, x: Any, centres: Any) -> Any:
    for _ in range(5):
        distances = ((x[:, None] - centres) ** 2).sum(axis=2)
        members = (xp.argmin(distances, axis=1)[:, None] == np.arange(len(centres))) * 1.0
        centres = (members.T @ x / len(x)) / members.mean(axis=0)[:, None]
    return centres


def clusters(rng: np.random.Generator) -> list[Array]:
    centres = rng.choice([-0.5, 0.5], (4, 8))
    return [centres[rng.integers(4, size=5000)] + rng.uniform(-0.1, 0.1, (5000, 8)), centres * 0.9]


def nearest(xp: Any, sigmoid: Any, queries: Any, points: Any) -> Any:
    squares = (points**2).sum(axis=1) - 2 * queries @ points.T
    return squares.min(axis=1)


def attention(xp: Any, sigmoid: Any, x: Any, *weights: Any) -> Any:
    q, k, v = ((x @ w / 8).reshape(len(x), 4, -1).transpose(1, 0, 2) for w in weights)
    scores = q @ k.transpose(0, 2, 1) / 4
    e = xp.exp(scores - scores.max(axis=2, keepdims=True))
    return (e / e.sum(axis=2, keepdims=True)) @ v


def blur(xp: Any, sigmoid: Any, image: Any, taps: Any) -> Any:
    windows = (
        (i, j, image[i : len(image) - 2 + i, j : j - 2 or None]) for i, j in np.ndindex(3, 3)
    )
    return xp.maximum(sum(window * taps[i, j] for i, j, window in windows), 0)


def power_iteration(xp: Any, sigmoid: Any, x: Any, y: Any) -> Any:
    matrix, vector = (x + y + 2) / len(x), xp.ones(len(x)) / 8
    for _ in range(20):
        vector = matrix @ vector
        vector = vector / xp.sqrt(vector @ vector)
    return vector


def recurrent(xp: Any, sigmoid: Any, steps: Any, inner: Any, outer: Any) -> Any:
    state = xp.zeros((len(steps), len(inner)))
    for step in range(steps.shape[1]):
        state = sigmoid(state @ inner / 4 + steps[:, step] @ outer)
    return state


PROGRAMS = {
    "standardise": Workload(standardise, uniform((10_000, 20), (10_000, 20)), [1, 1]),
    "covariance": Workload(covariance, uniform((20_000, 15), (20_000, 25)), [1, 1]),
    "group_means": Workload(group_means, uniform(50_000, 50_000), [1, 1]),
    "winsorise": Workload(winsorise, uniform(200_000, 200_000), [1, 1]),
    "k_means": Workload(k_means, clusters, [1, 1], 1),
    "nearest": Workload(nearest, uniform((100, 16), (2000, 16)), [1, 1], 1),
    "attention": Workload(attention, uniform((128, 64), *[(64, 64)] * 3), [1] * 4, 1),
    "blur": Workload(blur, uniform((500, 300), (3, 3)), [1, 1], 1),
    "power_iteration": Workload(power_iteration, uniform((200, 200), (200, 200)), [1, 1], 0),
    "recurrent": Workload(recurrent, uniform((32, 30, 8), (16, 16), (8, 16)), [1] * 3, 1),
}
