"""The translation example, on a toy language whose word order must be reversed."""

import gzip
import random
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional
from typer.testing import CliRunner

from textblend.errors import DataError, ModelFileError
from textblend.networks.batches import pad
from textblend.progress import Reporter

sys.path.append(str(Path(__file__).parents[1]))  # the example is never installed

from examples.translation.__main__ import app
from examples.translation.experiment import Experiment, Model
from examples.translation.networks import Network, Sizes
from examples.translation.search import beam_search, greedy_search, search
from examples.translation.text import Language, Pairs, read_pairs
from examples.translation.training import Corpus, Recipe, Translating, soft_targets
from examples.translation.translator import Translator

WORDS = {"Hund": "dog", "Katze": "cat", "Vogel": "bird", "Pferd": "horse", "Bär": "bear"}
RECURRENT = Sizes(is_recurrent=True, width=32, n_encoder_layers=1, n_decoder_layers=2, dropout=0)
CONVOLUTIONAL = replace(RECURRENT, is_recurrent=False)
SOURCES = [[3, 1, 4, 1, 5, 2, 0], [2, 0], [5, 3, 3, 0], [0], [4, 4, 1, 0], [1, 2, 3, 4, 0]]
TARGETS = [[1, 2, 3, 0], [3, 3, 1, 2, 1, 0], [0], [2, 0], [1, 1, 0], [2, 3, 0]]


def toy_pairs():
    """Every sentence of two or three words, shuffled: 120 to train on, and 30 others."""
    sentences = [words for n_words in (2, 3) for words in product(WORDS, repeat=n_words)]
    random.Random(0).shuffle(sentences)
    sources = [" ".join(words) for words in sentences]
    targets = [" ".join(map(WORDS.get, words[::-1])).capitalize() + "." for words in sentences]
    return Pairs(sources[30:], targets[30:]), Pairs(sources[:30], targets[:30])


def toy_experiment(folder, teacher_steps, student_steps, pairs=None, reporter=None):
    teacher = Recipe(sizes=RECURRENT, steps=teacher_steps, batch_tokens=100, rate=0.01)
    student = replace(teacher, sizes=CONVOLUTIONAL, steps=student_steps)
    return Experiment(pairs or toy_pairs()[0], folder, teacher, student, reporter or Reporter())


def write_pairs(folder, split, pairs):
    for code, lines in zip(("de", "en"), pairs, strict=True):
        text = "".join(f"{line}\n" for line in lines)
        (folder / f"{split}.{code}.txt.gz").write_bytes(gzip.compress(text.encode()))


@pytest.fixture(params=[RECURRENT, CONVOLUTIONAL], ids=["recurrent", "convolutional"])
def network(request):
    """Untrained, with four target tokens, and weights large enough for the context to matter."""
    torch.manual_seed(4)
    network = Network(replace(request.param, n_encoder_layers=2, n_decoder_layers=3), 6, 4)
    for weights in network.parameters():
        if weights.ndim > 1:
            torch.nn.init.normal_(weights, std=0.25)
    return network.eval().requires_grad_(False)


def encode(network, sources):
    batch = pad(np.arange(len(sources)), sources)
    return network.encode(batch.token_ids, batch.mask)


def mean_log_probabilities(network, source, targets):
    """By the full forward pass that training uses."""
    corpus = Corpus([source] * len(targets), targets)
    logits = corpus.logits(network, np.arange(len(targets)))
    losses = functional.cross_entropy(logits, corpus.target_tokens, reduction="none")
    return torch.stack([-part.mean() for part in losses.split([*map(len, targets)])])


def test_every_model_learns_to_translate_sentences_that_it_has_not_seen(tmp_path):
    experiment, held_out = toy_experiment(tmp_path, 120, 120), toy_pairs()[1]
    for model in Model:
        experiment.translator(model)
        found = Translator.load(tmp_path / f"{model}.pt").translate(held_out.sources)
        # Without word order, only the 7 sentences that read the same backwards would be right.
        assert sum(map(str.__eq__, found, held_out.targets)) >= 27, model


def test_a_sequence_level_student_learns_the_teachers_translations(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Translator, "translate", lambda self, texts, size: ["Bear cat."] * len(texts))
        student = toy_experiment(tmp_path, 1, 20).translator(Model.SEQUENCE_LEVEL)
    assert set(student.translate(toy_pairs()[1].sources)) == {"Bear cat."}


def test_decoding_a_token_at_a_time_equals_the_full_pass(network):
    tokens, memory = torch.randint(4, (len(SOURCES), 9)), encode(network, SOURCES)
    state = network.initial_state(len(SOURCES))
    whole, last_state = network.decode(tokens, memory, state)
    for position in range(9):
        vectors, state = network.decode(tokens[:, position, None], memory, state, position)
        torch.testing.assert_close(vectors[:, 0], whole[:, position], atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(state, last_state, atol=1e-3, rtol=1e-3)


def test_a_beam_that_holds_everything_finds_the_best_of_all_translations(network):
    ended = [[*ids, 0] for length in range(4) for ids in product([1, 2, 3], repeat=length)]
    every = ended + [list(ids) for ids in product([1, 2, 3], repeat=4)]
    best = [every[mean_log_probabilities(network, ids, every).argmax()] for ids in SOURCES]
    memory, limits = encode(network, SOURCES), torch.full((len(SOURCES),), 4)
    assert beam_search(network, memory, limits, len(every)) == best
    assert greedy_search(network, memory, limits) != best


@pytest.mark.parametrize("size", [1, 3])
def test_batched_search_equals_a_plain_beam_search_of_each_sentence(network, size):
    def plainly(source):
        beam = [[token] for token in range(4)]
        for _ in range(2 * len(source) + 8):
            order = mean_log_probabilities(network, source, beam).argsort(descending=True)
            best = [beam[index] for index in order[:size]]
            beam = [ids for ids in best if ids[-1] == 0]
            beam += [[*ids, token] for ids in best if ids[-1] != 0 for token in range(4)]
        return best[0]

    expected = [plainly(source) for source in SOURCES]
    assert search(network, SOURCES, size) == expected
    assert len({*map(len, expected)}) > 2  # so sentences left the batch at different times


def test_word_level_loss_is_blending_over_the_whole_vocabulary_if_one_token_is_unlisted(network):
    teacher, corpus = Network(RECURRENT, 6, 4).eval(), Corpus(SOURCES, TARGETS)
    rows = np.array([4, 0, 2])
    right = functional.one_hot(torch.tensor([*TARGETS[4], *TARGETS[0], *TARGETS[2]]), 4)
    mixed = 0.5 * corpus.logits(teacher, rows).softmax(dim=1) + 0.5 * right
    expected = functional.cross_entropy(corpus.logits(network, rows), mixed)
    found = Translating(network, corpus, soft_targets(teacher, corpus, 2)).loss(rows)
    assert found.item() == pytest.approx(expected.item(), rel=1e-3)


def test_an_epoch_has_every_row_once():
    corpus = Corpus(SOURCES, TARGETS)
    for batch_tokens in (1, 10, 1000):
        batches = list(corpus.epoch(batch_tokens, seed=0))
        assert all(map(len, batches))
        assert sorted(np.concatenate(batches)) == list(range(len(SOURCES)))


def test_case_and_punctuation_are_restored():
    sentences = [
        "A dark-haired Asian man's dog (a puppy) runs, and doesn't stop.",
        'Two girls\' shirts say "hello" in New York!',
        '"Stop," a man says.',
    ]
    language = Language.learn(["Then two stop", "So two stop", *sentences], 300)
    assert [language.decode(language.encode(text)) for text in sentences] == sentences
    assert language.decode(language.encode("an unseen word")) == "An unseen word"


class Steps(Reporter):
    """Notes which stages take training steps, and can interrupt one."""

    def __init__(self, stop_at=None):
        self.taken, self.stop_at = [], stop_at

    def progress(self, stage, done, total):
        if (stage, done) == self.stop_at:
            raise KeyboardInterrupt
        if done < total != 1:
            self.taken.append((stage, done))


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("textblend.training.clock._MIN_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("textblend.training.clock._CHECKPOINT_SHARE", float("inf"))
    whole = toy_experiment(tmp_path / "whole", 2, 8).translator(Model.WORD_LEVEL)
    with pytest.raises(KeyboardInterrupt):
        toy_experiment(tmp_path, 2, 8, reporter=Steps(("word-level", 6))).translator(
            Model.WORD_LEVEL
        )
    steps = Steps()
    resumed = toy_experiment(tmp_path, 2, 8, reporter=steps).translator(Model.WORD_LEVEL)
    assert steps.taken == [("word-level", 6), ("word-level", 7)]
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict())


def test_a_stage_is_repeated_only_if_what_it_depends_on_has_changed(tmp_path):
    def trained(*arguments):
        steps = Steps()
        experiment = toy_experiment(tmp_path, *arguments, reporter=steps)
        experiment.translator(Model.ALONE)
        experiment.translator(Model.WORD_LEVEL)
        return {stage for stage, _ in steps.taken}

    assert trained(2, 2) == {"teacher", "alone", "word-level"}
    assert trained(2, 2) == set()
    assert trained(3, 2) == {"teacher", "word-level"}
    assert trained(3, 3) == {"alone", "word-level"}
    assert trained(3, 3, toy_pairs()[1]) == {"teacher", "alone", "word-level"}


def test_the_commands_print_a_table_and_a_translation(tmp_path):
    def run(*arguments):
        done = CliRunner().invoke(app, [*arguments, "--work", str(tmp_path / "work")])
        assert done.exit_code == 0, done.exception
        return done.stdout.splitlines()

    write_pairs(tmp_path, "train", Pairs(["Ein Hund läuft."] * 2, ["A dog is running."] * 2))
    write_pairs(tmp_path, "test", Pairs(["Ein Hund läuft."], ["A dog is running."]))
    lines = run("train", str(tmp_path), "--teacher-steps", "8", "--student-steps", "8")
    rows = [[cell.strip() for cell in line.split("|")] for line in lines[2:7]]
    assert [(row[1], row[2], row[4]) for row in rows] == [
        ("Teacher", "beam of 5", "100.0"),
        ("Teacher", "greedy", "100.0"),
        ("Student, alone", "greedy", "100.0"),
        ("Student, word-level", "greedy", "100.0"),
        ("Student, sequence-level", "greedy", "100.0"),
    ]
    assert "case:mixed" in lines[-1] and "tok:13a" in lines[-1]
    assert run("translate", " ", "Ein Hund läuft.") == ["", "A dog is running."]


def test_bad_files_get_a_clear_error(tmp_path):
    with pytest.raises(DataError, match=r"train\.de\.txt\.gz is missing"):
        read_pairs(tmp_path, "train")
    write_pairs(tmp_path, "train", Pairs(["Hund", "Katze"], ["dog"]))
    with pytest.raises(DataError, match="2 in German and 1 in English"):
        read_pairs(tmp_path, "train")
    (tmp_path / "train.en.txt.gz").write_text("dog")
    with pytest.raises(DataError, match="gzipped UTF-8"):
        read_pairs(tmp_path, "train")
    with pytest.raises(ModelFileError, match="Run `train` first"):
        Translator.load(tmp_path / "teacher.pt")
    (tmp_path / "teacher.pt").write_text("dog")
    with pytest.raises(ModelFileError, match="damaged"):
        Translator.load(tmp_path / "teacher.pt")
