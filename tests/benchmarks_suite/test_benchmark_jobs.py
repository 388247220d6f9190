import csv
import gzip

import pytest
import toy

from benchmarks import jobs
from benchmarks.common.job_sets import JOBS, Job
from benchmarks.peers import job_peers


@pytest.fixture
def data(tmp_path):
    (tmp_path / "clinc150").mkdir()
    for name, rows in (("train", toy.examples(90)), ("test", toy.examples(30, seed=1))):
        with gzip.open(tmp_path / "clinc150" / f"{name}.csv.gz", "wt", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
    return tmp_path


def test_a_job_may_keep_the_first_rows_of_each_label(data):
    assert JOBS["clinc150:5"].read(data)[0] == [(t, [label]) for t, label in toy.examples(15)]


def test_an_answer_is_right_if_it_is_any_of_the_labels():
    assert Job("", task="multi").score(["a", "a"], [("", ["b", "a"]), ("", ["ab"])]) == 0.5


@pytest.mark.parametrize("peer", ["tfidf", "fasttext"])
def test_the_peers_learn_a_score(peer, tmp_path):
    train, test = toy.scored(200), toy.scored(50, seed=1)
    assert job_peers.PEERS[peer](train, test, Job("", task="score"), tmp_path)["score"] > 0.8


def test_a_job_is_scored_and_printed(data, capsys, monkeypatch):
    def train(train, test, job, budget, seed, folder):
        return {"score": 0.5, "seconds": 12.0, "bytes": 2_000_000, "use": "frozen"}

    monkeypatch.setattr(jobs, "train_textblend", train)
    monkeypatch.setattr(job_peers, "MAX_ENCODED_CHARACTERS", 0)
    jobs.main(["--data", str(data), "--work", str(data / "work"), "--sets", "clinc150"])
    printed = capsys.readouterr().out
    assert "| 50.0 | 100.0 | 100.0 |" in printed
    assert "| clinc150 | frozen | 12 s | 2.0 MB |" in printed
