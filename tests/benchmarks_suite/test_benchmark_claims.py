import gzip

import numpy as np
import pytest

from benchmarks.papers import blending, claims
from textblend.compare.cache import ModelFolder
from textblend.evaluation.intervals import Estimate


def right_on(n_right):
    return np.arange(400) < n_right


def test_a_gain_is_paired_and_uses_only_shared_seeds():
    found = claims.gain({0: right_on(320), 1: right_on(0)}, {0: right_on(300), 2: right_on(400)})
    # 20 wins and no loss: far narrower than the four points of either accuracy's own interval.
    assert found == pytest.approx((0.05, 0.0286, 0.0714), abs=1e-4)
    assert claims.gain({0: right_on(1)}, {1: right_on(1)}) is None


def test_an_interval_widens_only_if_the_seeds_differ_by_more_than_luck():
    def margin(*hits):
        found = claims.gain(dict(enumerate(hits)), dict.fromkeys(range(3), right_on(0)))
        return found.high - found.low, np.mean(hits, axis=0).std(ddof=1) * 2 * 1.96 / 20

    width, by_rows = margin(*(np.roll(right_on(40), shift) for shift in (0, 20, 40)))
    assert width == pytest.approx(by_rows, rel=1e-3)
    # Accuracies of 0, 10% and 20% alone have a t interval that is 49.7 points wide.
    assert margin(right_on(0), right_on(40), right_on(80))[0] == pytest.approx(0.497, abs=0.005)


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(16, 20, "Holds"), (14, 20, "Not shown"), (2, 14, "Fails")]
)
def test_a_verdict_needs_the_whole_interval_on_one_side(low, high, expected):
    assert claims.verdict(Estimate((low + high) / 2, low, high), 15) == expected


def test_a_speed_up_is_paired_by_round():
    found = claims.speed_up([1, 1, 1, 1, 5, 5, 5], [10, 40, 10, 40, 50, 200, 100])
    assert found == pytest.approx((20, 10.535, 37.969), rel=1e-3)


def test_verdicts_come_from_the_finished_runs(tmp_path, capsys, monkeypatch):
    (tmp_path / "v.txt").write_text("good 1 0 0 1\nbad 0 1 1 0\n")
    steps = {"vectors": str(tmp_path / "v.txt"), "alone_steps": 2, "student_steps": 2}
    monkeypatch.setattr(blending, "SETTINGS", blending.SETTINGS | steps)
    (tmp_path / "imdb").mkdir()
    rows = "".join(f"good film {i}1,pos\nbad film {i}2,neg\n" for i in range(30))
    for file in ("train.csv.gz", "test.csv.gz"):
        (tmp_path / "imdb" / file).write_bytes(gzip.compress(f"text,label\n{rows}".encode()))
    arguments = ["--data", str(tmp_path), "--work", str(tmp_path), "--sets", "imdb"]
    with pytest.raises(SystemExit, match="No student is finished"):
        claims.main(arguments)

    blending.main([*arguments, "--models", "lstm", "--only", "training"])
    for name, n_right in {"kim-cnn": 30, "lstm": 30, "blended-lstm": 60}.items():
        outputs = np.tile([[0, 1], [1, 0]], (30, 1))  # right on every row
        outputs[n_right:] = 1 - outputs[n_right:]
        folder = blending.finished_model(tmp_path, "imdb", 0, name)[0].parent
        np.savez(ModelFolder(folder).outputs, test=outputs)
    capsys.readouterr()
    claims.main(arguments)
    printed = capsys.readouterr().out
    assert "| +0.0 (+0.0 to +0.0) | 100.0 | +50.0 (+37.2 to +62.8) | Holds |" in printed
    assert "| imdb | lstm | Tables |" in printed and "better teacher" not in printed
