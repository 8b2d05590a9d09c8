"""Placements and small helpers for the tests of `tercet.moose`."""

import tercet.moose as pm

ROLES = ["a", "b", "c"]
a, b, c = players = [pm.host_placement(name) for name in ROLES]
rep, mir = pm.replicated_placement("rep", players), pm.mirrored_placement("mir", players)
FIXED = pm.fixed(14, 23)


def program(function, at, dtype=FIXED):
    """c gets each of the values that function(a's x, b's y) gives on a placement."""

    @pm.computation
    def computation(x: pm.Argument(a, pm.float64), y: pm.Argument(b, pm.float64)):
        x, y = pm.cast(x, dtype, a), pm.cast(y, dtype, b)
        with at:
            results = function(x, y)
        return [pm.output(name, value, c) for name, value in results.items()]

    return computation


def run(computation, **arguments):
    return pm.LocalMooseRuntime(ROLES).evaluate_computation(computation, arguments)


@pm.computation
def weigh(x: pm.Argument(a, pm.float64), file: pm.Argument(b, vtype=pm.StringType())):
    """The program of tests/stored/moose-1."""
    weights = pm.cast(pm.load(file, dtype=pm.float64, placement=b), FIXED, b)
    with rep:
        scores = pm.cast(x, FIXED, a) @ weights
        total = pm.sum(scores) + pm.constant(0.5, FIXED, placement=mir)
    with c:
        return pm.save("scores", pm.cast(scores, pm.float64)), pm.output("total", total)
