import sys

import pytest

from benchmarks import accuracy, footprint, speed
from benchmarks.common.cache import peer_run, textblend_run
from benchmarks.common.measuring import run_python


def finish(work, seed, score):
    stages = {"teacher": 0.96, "student alone": 0.91, "blended student": 0.94}
    result = {
        "accuracy": score,
        "budget_seconds": 120,
        "seed": seed,
        "hardware": "an abacus",
        "training": {
            "results": [{"name": name, "accuracy": value} for name, value in stages.items()],
            "kept": "blended student",
        },
    }
    result["training"]["results"][-1].update(float_accuracy=0.941, int8_agreement=0.995)
    textblend_run(work, "trec6", 120, seed).read_or_compute(lambda folder: result)


def test_finished_runs_print_without_data(tmp_path, capsys):
    finish(tmp_path, 0, 0.95)
    finish(tmp_path, 1, 0.93)
    peer_run(tmp_path, "trec6", "fasttext").read_or_compute(lambda folder: {"accuracy": 0.9})
    accuracy.main(["--finished", "--work", str(tmp_path), "--data", str(tmp_path / "absent")])
    lines = capsys.readouterr().out.splitlines()
    assert lines[2] == (
        "| trec6 | 2m | 94.0 (95.0, 93.0) | 90.0 | – | – | – "
        "| 96.0 | 91.0 | 94.0 | 0.10 (99.5% same) |"
    )
    assert lines[3] == "| ag_news | 30m |" + " – |" * 9
    assert "an abacus" in lines[-1]


@pytest.mark.parametrize("command", [accuracy, speed, footprint])
def test_absent_data_is_named(tmp_path, command):
    with pytest.raises(SystemExit, match=r"trec6.*does not exist.*--data"):
        command.main(["--data", str(tmp_path), "--work", str(tmp_path)])


@pytest.mark.skipif(sys.platform == "win32", reason="no getrusage")
def test_peak_memory_is_the_child_s_own(tmp_path):
    ballast = b"x" * 200_000_000
    code = "held = b'x' * 50_000_000; print('done'); raise SystemExit(3)"
    usage = run_python(["-c", code], tmp_path / "log")
    assert 50_000_000 < usage.peak_bytes < len(ballast)
    assert usage.exit_code == 3
    assert (tmp_path / "log").read_text() == "done\n"
