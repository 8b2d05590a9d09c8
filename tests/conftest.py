"""Settings that the whole suite shares."""

import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Not the user's own cache, and the same at every run, so that a second run compiles little.
os.environ["TERCET_CACHE"] = str(Path(__file__).resolve().parents[1] / "build" / "test-cache")

settings.register_profile(
    "tercet",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("tercet")


def pytest_collection_finish():
    """By default, Python keeps scanning the imported libraries and large graphs for cycles."""
    gc.set_threshold(100_000)


@pytest.fixture(params=["compiled", "by steps"])
def each_effort(request, monkeypatch):
    """Every fused loop runs in one way, whatever its size."""
    for name in "LEAST_SAVING", "SURE_SAVING", "_COST":
        monkeypatch.setattr(f"tercet.vm.effort.{name}", 0 if request.param == "compiled" else 1e99)
