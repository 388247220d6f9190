import pytest

from benchmarks.cells import finished_runs, longest_run, peer_cell, textblend_cell


def interrupted(folder):
    (folder / "model.tblend").write_bytes(b"half")
    raise KeyboardInterrupt


def finish(work, budget, seed):
    cell = textblend_cell(work, "trec6", budget, seed)
    cell.fill(lambda folder: {"budget_seconds": budget, "seed": seed})
    return cell


def test_a_finished_cell_is_not_computed_again(tmp_path):
    assert peer_cell(tmp_path, "trec6", "svm").fill(lambda folder: {"n": 1}) == {"n": 1}
    assert peer_cell(tmp_path, "trec6", "svm").fill(lambda folder: {"n": 2}) == {"n": 1}


def test_an_interrupted_cell_is_computed_again(tmp_path):
    cell = textblend_cell(tmp_path, "trec6", 600, 0)
    with pytest.raises(KeyboardInterrupt):
        cell.fill(interrupted)
    assert cell.read() is None
    assert finished_runs(tmp_path, "trec6") == []
    assert cell.fill(lambda folder: {"n": 2}) == {"n": 2}


def test_a_result_that_cannot_be_written_leaves_nothing(tmp_path):
    cell = peer_cell(tmp_path, "trec6", "svm")
    with pytest.raises(TypeError):
        cell.fill(lambda folder: {"n": object()})
    assert list(cell.folder.iterdir()) == []


def test_set_budget_and_seed_are_all_in_the_key(tmp_path):
    keys = [("trec6", 600, 0), ("imdb", 600, 0), ("trec6", 60, 0), ("trec6", 600, 1)]
    assert len({textblend_cell(tmp_path, *key) for key in keys}) == len(keys)
    assert textblend_cell(tmp_path, "trec6", 600.0, 0) == textblend_cell(tmp_path, *keys[0])


def test_the_longest_run_is_finished_and_has_seed_zero(tmp_path):
    assert longest_run(tmp_path, "trec6") is None
    finish(tmp_path, 90, 0)
    longest = finish(tmp_path, 600, 0)
    finish(tmp_path, 900, 1)
    with pytest.raises(KeyboardInterrupt):
        textblend_cell(tmp_path, "trec6", 1800, 0).fill(interrupted)
    assert longest_run(tmp_path, "trec6")[0] == longest
