import pytest

from textblend.evaluation.report import statistics


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(statistics, "_RESAMPLES", (30, 30))
