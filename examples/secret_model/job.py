"""Train a model today that nobody may see, and score new patients with it tomorrow."""

import tercet as tc
from tercet import ml

clinic, lab, auditor = tc.hosts("clinic", "lab", "auditor")
mpc = tc.replicated(clinic, lab, auditor)


@tc.computation(on=mpc, inputs={"visits": clinic, "assays": lab})
def train(visits, assays):
    patients = tc.join(visits, assays, on="patient")
    patients = patients.filter(patients["held_out"] == 0)
    features = patients.drop(["patient", "malignant", "held_out"])
    model = ml.LogisticRegression().fit(features, patients["malignant"])
    return {"model": tc.keep(model.state_)}


@tc.computation(on=mpc, inputs={"model": mpc, "patients": clinic})
def score(model, patients):
    chances = ml.LogisticRegression().load(model).predict_proba(patients.drop("patient"))
    return {"risks": tc.reveal(chances[:, 1], to=clinic)}
