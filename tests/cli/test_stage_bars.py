from types import SimpleNamespace

from textblend.cli import progress


def test_a_stage_that_comes_again_is_timed_afresh(monkeypatch):
    times, lines = iter([0, 10, 12, 70, 73]), []
    monkeypatch.setattr(progress, "time", SimpleNamespace(perf_counter=lambda: next(times)))
    monkeypatch.setattr(progress, "notice", lines.append)
    with progress.stage_bars() as reporter:
        for done in (0, 1, 0, 1):
            reporter.progress("Fitting", done, 1)
    assert lines == ["Fitting: took 0:00:02", "Fitting: took 0:00:03"]
