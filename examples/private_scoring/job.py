"""A clinic has its patients scored by a vendor's model. Neither sees the other's numbers."""

import tercet as tc

clinic, vendor = tc.hosts("clinic", "vendor")
pair = tc.encrypted(owner=clinic, evaluator=vendor)


@tc.computation(on=pair, inputs={"patients": clinic, "weights": vendor, "intercept": vendor})
def score(patients, weights, intercept):
    logits = tc.reveal(patients @ weights + intercept, to=clinic)
    return tc.sigmoid(logits)  # This is not linear, so the clinic does it.
