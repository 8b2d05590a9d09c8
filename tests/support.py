"""Run a plain function on secrets, with every value checked against its proved interval."""

import inspect

import tercet as tc
from tercet.api.check import ProbedRun
from tercet.runtime.local import LocalParties

HOSTS = alice, bob, carol = tc.hosts("alice", "bob", "carol")
OUTSIDERS = tc.hosts("dave", "erin")


def computation_of(function, *, dtype=None, bounds=None, owners=OUTSIDERS):
    """Its parameters go to the owners in turn and are shared at once. Alice gets its results.

    An outsider's input has all three shares, where that of one of the `HOSTS` may never move.
    `bounds` is one bound for all parameters, or a list with one for each.
    """
    signature = inspect.signature(function)
    names = list(signature.parameters)
    bounds = bounds if isinstance(bounds, list | tuple) else [bounds] * len(names)
    inputs = {name: tc.Input(owners[k % len(owners)], bounds[k]) for k, name in enumerate(names)}

    def on_secrets(*args):
        return tc.reveal(function(*tc.share(args)), to=alice)

    on_secrets.__signature__ = signature
    return tc.computation(on=tc.replicated(*HOSTS, dtype=dtype), inputs=inputs)(on_secrets)


def run_proved(function, *inputs, tuned=True, **settings):
    """The results of a function, or of a computation. `settings` are those of `computation_of`.

    With `tuned=False` no kernel is compiled, which is faster for small inputs.
    """
    if not isinstance(function, tc.Computation):
        function = computation_of(function, **settings)
    run = ProbedRun(function, inputs, {}, tuned=tuned)
    if run.refusal:
        raise run.refusal
    if escapes := list(run.escapes()):
        raise AssertionError("\n".join(["a value left its proved interval:", *escapes[:10]]))
    return run.results


def run_unprobed(computation, *inputs):
    """Probes keep every bit, so only this run shows whether the compiler keeps enough."""
    plan, arrays = computation.prepare(inputs, {})
    return plan.results(LocalParties(plan.compiled, tuned=False).run(arrays))
