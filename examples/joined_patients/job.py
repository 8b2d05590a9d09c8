"""A clinic and a lab learn how good a model of their common patients would be, and no more."""

import tercet as tc
from tercet import ml

clinic, lab, auditor = tc.hosts("clinic", "lab", "auditor")
mpc = tc.replicated(clinic, lab, auditor)


@tc.computation(on=mpc, inputs={"visits": clinic, "assays": lab})
def study(visits, assays):
    patients = tc.join(visits, assays, on="patient")
    features = patients.drop(["patient", "malignant", "held_out"]).columns
    train = patients.filter(patients["held_out"] == 0)
    test = patients.filter(patients["held_out"] == 1)

    model = ml.LogisticRegression().fit(train[features], train["malignant"])
    scores = model.decision_function(test[features])
    quality = {
        "accuracy": ml.accuracy_score(test["malignant"], scores > 0),
        "auc": ml.roc_auc_score(test["malignant"], scores),
    }
    return tc.reveal(quality, to=[clinic, lab])
