import pytest

from benchmarks.common.cache import finished_runs, longest_run, peer_run, textblend_run


def interrupted(folder):
    (folder / "model.tblend").write_bytes(b"half")
    raise KeyboardInterrupt


def finish(work, budget, seed):
    cached = textblend_run(work, "trec6", budget, seed)
    cached.read_or_compute(lambda folder: {"budget_seconds": budget, "seed": seed})
    return cached


def test_a_finished_run_is_not_computed_again(tmp_path):
    assert peer_run(tmp_path, "trec6", "svm").read_or_compute(lambda folder: {"n": 1}) == {"n": 1}
    assert peer_run(tmp_path, "trec6", "svm").read_or_compute(lambda folder: {"n": 2}) == {"n": 1}


def test_an_interrupted_run_is_computed_again(tmp_path):
    cached = textblend_run(tmp_path, "trec6", 600, 0)
    with pytest.raises(KeyboardInterrupt):
        cached.read_or_compute(interrupted)
    assert cached.read() is None
    assert finished_runs(tmp_path, "trec6") == []
    assert cached.read_or_compute(lambda folder: {"n": 2}) == {"n": 2}


def test_a_result_that_cannot_be_written_leaves_nothing(tmp_path):
    cached = peer_run(tmp_path, "trec6", "svm")
    with pytest.raises(TypeError):
        cached.read_or_compute(lambda folder: {"n": object()})
    assert list(cached.folder.iterdir()) == []


def test_set_budget_and_seed_are_all_in_the_key(tmp_path):
    keys = [("trec6", 600, 0), ("imdb", 600, 0), ("trec6", 60, 0), ("trec6", 600, 1)]
    assert len({textblend_run(tmp_path, *key) for key in keys}) == len(keys)
    assert textblend_run(tmp_path, "trec6", 600.0, 0) == textblend_run(tmp_path, *keys[0])


def test_the_longest_run_is_finished_and_has_seed_zero(tmp_path):
    assert longest_run(tmp_path, "trec6") is None
    finish(tmp_path, 90, 0)
    longest = finish(tmp_path, 600, 0)
    finish(tmp_path, 900, 1)
    with pytest.raises(KeyboardInterrupt):
        textblend_run(tmp_path, "trec6", 1800, 0).read_or_compute(interrupted)
    assert longest_run(tmp_path, "trec6")[0] == longest
