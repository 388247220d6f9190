import csv
import gzip

import numpy as np
import pytest
import toy

from benchmarks import speed
from benchmarks.common.cache import MODEL_FILE, CachedRun
from benchmarks.peers import fasttext_peer
from benchmarks.timing import calls, command, comparison, limit, sets, threads
from benchmarks.timing.calls import Call
from benchmarks.timing.comparison import Contender
from textblend.runtime.building import StudentWeights, build_model
from textblend.runtime.ngrams import ngram_buckets
from textblend.text.vocabulary import build_vocabulary

ROWS = toy.examples(60)
TEXTS = [text for text, _ in ROWS]
VOCABULARY = build_vocabulary(TEXTS * 2, max_size=300)
REFUND = VOCABULARY.index("refund")


def normal(*shape):
    return np.random.default_rng(0).normal(0, 0.3, shape).astype(np.float32)


def make_student(dim=4, **term):
    """It has two lines of filter products for each token, and always answers "apple"."""
    weights = StudentWeights(
        embeddings=normal(len(VOCABULARY), 8),
        filters=[normal(64, 2, 8)],
        biases=[normal(64)],
        head=normal(2, 128 + dim) / 1000,
        head_bias=np.float32([9, 0]),
        ngram_table=normal(256, dim),
        ngram_orders=(2,),
        **term,
    )
    return build_model(weights, vocabulary=VOCABULARY, labels=["apple", "zebra"], training={})


@pytest.fixture
def timed(tmp_path, monkeypatch):
    monkeypatch.setattr(sets, "N_TEXTS", 100)
    (tmp_path / "clinc150").mkdir()
    with gzip.open(tmp_path / "clinc150" / "test.csv.gz", "wt", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *ROWS])
    for budget in 30, 240:
        run = CachedRun(tmp_path / "clinc150" / f"job-{budget}s-seed0")
        run.read_or_compute(lambda folder: {"score": 1.0})
    make_student().save(run.folder / MODEL_FILE)
    (tmp_path / "clinc150" / "job-600s-seed0").mkdir()  # unfinished
    return sets.TimedSet("clinc150", tmp_path, tmp_path)


def test_the_finished_run_with_the_largest_budget_is_timed(timed, capsys):
    assert sets.trained_sets(["trec6", "clinc150"], timed.data, timed.work) == [timed]
    assert "benchmarks.accuracy --sets trec6" in capsys.readouterr().err
    assert (timed.student.parent.name, sets.budgets([timed])) == ("job-240s-seed0", "4m")


def test_every_round_gets_new_strings():
    seen = []
    texts = ["plain text", "Привет", "más"]
    calls.seconds_per_text([Call(seen.extend, texts), Call(seen.extend, texts, 2)], n_rounds=2)
    assert seen.count(texts[:2]) == seen.count(texts[2:]) == 3
    strings = [text for one in seen for text in (one if isinstance(one, list) else [one])]
    assert len(set(map(id, strings + texts))) == 7 * len(texts)


def test_speed_up_is_over_the_quickest_call_of_any_peer():
    times = {
        "textblend avx2": [(1000, 1), (None, 2)],
        "fastText": [(1000, 9), (None, 8)],
        "model2vec": [(1000, 6), (1000, 5), (None, 20)],
    }
    seconds, field = {}, []
    for title, ways in times.items():
        own = {Call(list, [], size): microseconds / 1e6 for size, microseconds in ways}
        field.append(Contender(title, 0.9, list(own)))
        seconds |= own
    assert list(comparison.table_rows(field, seconds)) == [
        ["textblend avx2", "90.0", "1.00", "5.0×", "2.00", "4.0×"],
        ["fastText", "90.0", "8.00", "0.6×", "8.00", "1.0×"],
        ["model2vec", "90.0", "5.00", "1.0×", "20.00", "0.4×"],
    ]


@pytest.mark.parametrize(
    ("module", "make_calls"),
    [("fasttext", calls.fasttext_calls), ("fasttext_new", calls.fasttext_new_calls)],
)
def test_fasttext_gives_every_likely_label_if_a_text_has_several(module, make_calls, tmp_path):
    library, source = pytest.importorskip(module), tmp_path / "train.txt"
    lines = (
        f"{' '.join('__label__' + tag for tag in tags)} {text}\n" for text, tags in toy.tagged(200)
    )
    source.write_text("".join(lines))
    settings = {"dim": 10, "epoch": 50, "loss": "ova", "thread": fasttext_peer.N_THREADS}
    model = library.train_supervised(str(source), verbose=0, **settings)
    model.save_model(str(tmp_path / fasttext_peer.MODEL_FILE))
    for is_multi_label, n_labels in (True, 2), (False, 1):
        for call in make_calls(tmp_path, ["Please refund my parcel today!"], is_multi_label):
            assert str(call.run(call.inputs())).count("__label__") == n_labels


def test_the_tables_are_printed(timed, monkeypatch, capsys):
    peer = ("fasttext", lambda folder, texts, _: calls.both_ways(len, texts))
    monkeypatch.setattr(comparison, "PEERS", {"fastText": peer})
    for name in "fasttext", "model2vec":
        timed.peer(name).read_or_compute(lambda folder: {"score": 0.25})
    monkeypatch.setattr(speed, "use_one_core", lambda: "one thread")
    monkeypatch.setattr(limit, "SPANS", {"4 KiB": 4096})
    folders = ["--data", str(timed.data), "--work", str(timed.work)]
    speed.main([*folders, "--sets", "clinc150", "--only", "peers", "limit"])
    printed = capsys.readouterr().out
    assert "`predict_proba` | 33.3 |" in printed  # scored from the file, whatever the cache says
    assert "| clinc150 | textblend baseline | 33.3 |" in printed
    assert "| clinc150 | fastText | 25.0 |" in printed
    assert "Share of the limit" in printed


def test_the_command_and_the_threads_get_every_text(timed, monkeypatch, tmp_path):
    monkeypatch.setattr(command, "N_ROUNDS", 1)
    for module in command, threads:
        monkeypatch.setattr(module, "texts_lasting", lambda seconds, predict, sample: sample * 2)
    assert threads.table_row(timed)[:2] == ["clinc150", "200"]
    row = command.table_row(timed, tmp_path)
    assert (row[:2], len(row)) == (["clinc150", "200"], len(command.HEADER))


def test_the_limit_reads_the_lines_that_a_token_needs():
    bucket = ngram_buckets(np.array([REFUND]), np.array([0, 1]), (2,), 8).item()
    after_rows = 2 * (len(VOCABULARY) + 1)
    lines, n_tokens = limit.lines_read(make_student(), ["Refund"])
    assert lines.tolist() == [2 * REFUND, 2 * REFUND + 1, after_rows + bucket // 16]
    assert n_tokens == 1


def test_the_limit_counts_wide_rows_and_skips_repeats():
    term = {"dim": 128, "token_table": normal(len(VOCABULARY), 128)}
    text = ["refund " * 5]
    assert len(limit.lines_read(make_student(**term), text)[0]) == 5 * 2 + 5 * 2 + 5 * 2
    # The token counts at occurrences 1, 2 and 4, and each of the two bigrams once.
    damped = make_student(**term, damps_repeats=True)
    assert len(limit.lines_read(damped, text)[0]) == 5 * 2 + 3 * 2 + 2 * 2


def test_the_limit_counts_both_lines_of_a_row_that_straddles_them():
    model = make_student(dim=48, token_table=normal(len(VOCABULARY), 48))
    ids = np.array(model.student.tokeniser.encode(TEXTS[0]))
    buckets = ngram_buckets(ids, np.array([0, len(ids)]), (2,), 8).ravel()
    n_straddling = np.isin(np.concatenate([ids, buckets]) % 4, (1, 2)).sum()
    assert n_straddling
    assert len(limit.lines_read(model, TEXTS[:1])[0]) == 4 * len(ids) + n_straddling
