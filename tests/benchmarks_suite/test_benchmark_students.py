import gzip

import pytest

from benchmarks import sizes
from benchmarks.papers import blending, students


def test_every_student_of_a_teacher_is_trained_once(tmp_path, capsys, monkeypatch):
    (tmp_path / "v.txt").write_text("good 1 0 0 1\nbad 0 1 1 0\n")
    quick = {"vectors": str(tmp_path / "v.txt"), "alone_steps": 30, "student_steps": 40}
    monkeypatch.setattr(blending, "SETTINGS", blending.SETTINGS | quick)
    monkeypatch.setattr(students, "SETTINGS", students.SETTINGS | quick | {"n_scored": 200})
    monkeypatch.setattr(students, "PAIRS", [("fasttext", "kim-cnn"), ("fasttext", "deep-cnn-2")])
    (tmp_path / "imdb").mkdir()
    rows = "".join(f"good film {i}1,pos\nbad film {i}2,neg\n" for i in range(30))
    for file in ("train.csv.gz", "test.csv.gz"):
        (tmp_path / "imdb" / file).write_bytes(gzip.compress(f"text,label\n{rows}".encode()))
    arguments = ["--data", str(tmp_path), "--work", str(tmp_path), "--sets", "imdb"]

    students.main(arguments)
    assert "no finished fasttext" in capsys.readouterr().err
    blending.main([*arguments, "--models", "fasttext", "--only", "training"])
    capsys.readouterr()
    students.main(arguments)
    table = capsys.readouterr().out
    teacher_score = 100 * blending.finished_model(tmp_path, "imdb", 0, "fasttext")[1]
    for student in ("kim-cnn", "deep-cnn-2"):
        assert f"| {teacher_score:.1f} | {student} | 100.0 | 100.0 |" in table, table
    monkeypatch.setattr(students.SharedTeacher, "_teach", lambda self: pytest.fail("taught again"))
    students.main(arguments)
    assert capsys.readouterr().out == table


def test_sizes_are_those_of_the_kept_student(tmp_path, capsys):
    results = [{"name": "student alone", "accuracy": 0.8}, {"name": "trial 2", "accuracy": 0.9}]
    training = {"results": results, "kept": "trial 2"}
    result = {"accuracy": 0.925, "bytes": 984_000, "training": training, "hardware": "Z80"}
    sizes.size_run(tmp_path, "trec6", 360, "1MB").read_or_compute(lambda folder: result)
    sizes.main(["--work", str(tmp_path), "--finished"])
    assert "| trec6 | 1MB | 90.0 | 92.5 | 0.98 |" in capsys.readouterr().out
