import csv
import gzip

import toy

from benchmarks import jobs


def test_a_job_is_trained_scored_and_printed(tmp_path, capsys):
    (tmp_path / "clinc150").mkdir()
    for name, rows in (("train", toy.examples(90)), ("test", toy.examples(30, seed=1))):
        with gzip.open(tmp_path / "clinc150" / f"{name}.csv.gz", "wt", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
    job = jobs.JOBS["clinc150:5"]
    assert jobs.read_job(tmp_path, job)[0] == toy.examples(15)

    work = tmp_path / "work"
    finished = {"score": 0.5, "seconds": 12.0, "bytes": 2_000_000}
    jobs.CachedRun(work / "clinc150" / "job-600s-seed0").read_or_compute(lambda folder: finished)
    jobs.main(["--data", str(tmp_path), "--work", str(work), "--sets", "clinc150"])
    assert "| clinc150 | 90 | 50.0 | 12 s | 2.0 MB | 100.0 |" in capsys.readouterr().out
