import tercet as tc

a, b, c = tc.hosts("a", "b", "c")


@tc.computation(on=tc.replicated(a, b, c), inputs={"x": a, "y": b})
def product(x, y, factor, shift=0.0, kind="sum", axis=None):
    return tc.reveal(getattr(x * y * factor + shift, kind)(axis=axis), to=a)
