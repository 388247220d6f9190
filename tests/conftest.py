import random

import pytest

from textblend.runtime import overlap


@pytest.fixture(autouse=True)
def repeatable_sketch_noise(request, monkeypatch):
    """A sketch's noise takes no seed, so a test that reads one would fail now and then."""
    if "real_noise" not in request.fixturenames:
        monkeypatch.setattr(overlap, "token_bytes", random.Random(0).randbytes)


@pytest.fixture
def real_noise():
    """Leaves the noise as users get it."""
