"""Distances from a network, and the command and the benchmark that use them."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from benchmarks.papers import trees as benchmark
from textblend.cli.app import app
from textblend.lm import parsing
from textblend.lm.model import LanguageModel
from textblend.lm.parsing import encode_word, word_distances
from textblend.lm.settings import LmSettings
from textblend.networks.language import LanguageNetwork
from textblend.text.tokeniser import Tokeniser, Words

WORDS = Words("<eos> <unk> the cat sat on mat N $ mr. do n't 's 30-year N-inch May may !".split())  # noqa: SIM905
PIECES = Tokeniser(["[PAD]", "[UNK]", "a", "##a", "b", "##b", "."])
GOLD = """\
(S (NP (DT The) (NN cat)) (VP (VBD sat) (PP (IN on) (NP (DT the) (NN mat)))) (. .))
(S (NP (DT the) (NN cat)) (VP (VBD sat)))
"""


def new_model(tokeniser=WORDS, cell="on-lstm", hidden_sizes=(24, 16), **fields):
    torch.manual_seed(0)
    sizes = LmSettings(model=cell, embedding_size=16, hidden_sizes=hidden_sizes).sizes
    network = LanguageNetwork(cell, sizes, len(tokeniser.vocabulary)).eval().requires_grad_(False)
    for weight in network.parameters():
        weight.normal_(std=0.5)
    return LanguageModel(cell=cell, sizes=sizes, tokeniser=tokeniser, network=network, **fields)


def grammarian():
    """Layer 1's distances are all equal. Layer 2's are greatest at "sat", and next at "on"."""
    model = new_model(training={"epochs": 2.5, "seconds": 180})
    for weight in model.network.parameters():
        weight.zero_()
    first, second = model.network.encoder.layers
    model.network.embedding.weight[[4, 5], 0] = torch.tensor([2.0, 0.5])
    first.bias[0] = 20  # F = 1
    first.bias[6:30] = -20  # f = 0, so an output depends only on its own word
    first.bias[3:5] = -20  # I = 1 in all chunks but the last
    first.weight_ih_l0[54, 0] = 1  # unit 0's candidate
    second.weight_ih_l0[1, 0] = 5  # the last chunk's share of the master forget gate
    return model


@pytest.fixture
def parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grammarian().save("lm.tblend")
    Path("gold.mrg").write_text(GOLD)
    return lambda *arguments, model="lm.tblend", input=None: CliRunner().invoke(
        app, ["lm", "parse", model, *arguments], input=input, catch_exceptions=False
    )


def stepwise_distances(model, token_ids):
    """Each layer's gate from its weights, with the layer run one token at a time."""
    layers = model.network.encoder.layers
    states = [(torch.zeros(1, 1, layer.hidden_size),) * 2 for layer in layers]
    distances = np.zeros((len(layers), len(token_ids)))
    for t, token_id in enumerate(token_ids):
        x = model.network.embedding.weight[token_id]
        for n, layer in enumerate(layers):
            gates = layer.weight_ih_l0 @ x + layer.weight_hh_l0 @ states[n][0][0, 0] + layer.bias
            shares = gates[: layer.hidden_size // 8].softmax(0).numpy()
            distances[n, t] = shares @ np.arange(len(shares)) / len(shares)  # the expected chunk
            output, states[n] = layer(x[None, None], states[n])
            x = output[0, 0]
    return distances


@pytest.mark.parametrize("max_tokens", [6, 9, 2000])
def test_distances_follow_the_equations_however_they_are_batched(monkeypatch, max_tokens):
    monkeypatch.setattr(parsing, "MAX_TOKENS", max_tokens)
    model, texts = new_model(), ["cat", "the cat sat on the mat", "on the dog", "sat on"]
    found = word_distances(model, [text.split() for text in texts])
    for text, distances in zip(texts, found, strict=True):
        expected = stepwise_distances(model, [0, *WORDS.encode(text)])[:, 1:]
        np.testing.assert_allclose(distances, expected, atol=1e-5)


def test_a_word_has_the_distance_of_its_first_piece_or_zero():
    model = new_model(PIECES)
    (found,) = word_distances(model, [["Abb", "\u200b", "ba.", "a"]])
    expected = stepwise_distances(model, [0, 2, 5, 5, 4, 3, 6, 2])
    np.testing.assert_allclose(found[:, [0, 2, 3]], expected[:, [1, 4, 7]], atol=1e-5)
    assert found[:, 1].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("word", "tokens"),
    [
        *[("The", "the"), ("May", "May"), ("MAY", "may"), ("dog", "<unk>"), ("<unk>", "<unk>")],
        *[("1989", "N"), ("1,200.50", "N"), ("$3.5", "$ N"), ("5%,", "N N")],
        *[("30-year", "30-year"), ("12-inch", "N-inch"), ("(Mr.),", "mr."), ("mat.", "mat")],
        *[("DON’T!", "do n't !"), ("dog's", "<unk> 's"), ("--", ""), ("?!", "!")],
    ],
)
def test_a_typed_word_takes_the_spelling_that_the_model_knows(word, tokens):
    assert [WORDS.vocabulary[i] for i in encode_word(WORDS, word)] == tokens.split()


def test_trees_are_printed_and_drawn_with_the_words_as_typed(parse):
    result = parse("--text", "The dog sat on (the) mat.", "--text", "Cat", "--svg", "t.svg")
    assert result.stdout == "((The dog) (sat (on (-LRB-the-RRB- mat.))))\n(Cat)\n"
    assert "does not know 'dog'" in result.stderr
    assert ">(the)</text>" in Path("t.svg").read_text(encoding="utf-8")


def test_the_layer_and_the_builder_are_chosen(parse):
    text = "--text", "the cat sat the on"
    assert parse(*text).stdout == "((the cat) (sat (the on)))\n"
    assert parse(*text, "--builder", "neutral").stdout == "((the cat) ((sat the) on))\n"
    assert parse(*text, "--layer", "1").stdout == "(the (cat (sat (the on))))\n"


def test_json_has_the_spans_and_distances(parse):
    result = json.loads(parse("--text", "the cat sat", "--json").stdout)
    (tree,) = result.pop("trees")
    assert result == {"layer": 2, "builder": "published"}
    distances = tree.pop("distances")
    assert distances[:2] == [0.25, 0.25]
    assert distances[2] > 0.3
    words = ["the", "cat", "sat"]
    assert tree == {"tree": "((the cat) sat)", "words": words, "spans": [[0, 2], [0, 3]]}


def test_a_model_of_one_layer_uses_it(parse):
    new_model(hidden_sizes=(16,)).save("one.tblend")
    assert json.loads(parse("--text", "cat", "--json", model="one.tblend").stdout)["layer"] == 1


def test_gold_trees_are_scored_beside_the_baselines(parse):
    report = json.loads(parse("--gold", "-", "--json", input=GOLD).stdout)
    assert (report["n"], report["n_short"], report["f1"]) == (2, 2, 1)
    assert report["recall"] == {"NP": 1, "VP": 1, "PP": 1}
    assert report["baselines"]["left-branching"]["f1"] == (1 / 4 + 1) / 2
    shown = " ".join(parse("--gold", "*.mrg").stdout.split())
    assert "right-branching 37.5% 37.5% 33.3% 100.0% 100.0%" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give either --text"),
        (["--text", "cat", "--gold", "gold.mrg"], "Give either --text"),
        (["--text", " "], "is empty"),
        (["--text", "cat " * 2001], "limit of 2,000 tokens"),
        (["--text", "cat" + "!" * 2000], "limit of 2,000 tokens"),
        (["--text", "cat", "--layer", "0"], "has 2 layers"),
        (["--text", "cat", "--layer", "3"], "has 2 layers"),
        (["--text", "cat", "--builder", "best"], "published or neutral"),
        (["--text", "cat", "--svg", "lm.tblend"], "The output is the model file"),
        (["--text", "cat", "--svg", "absent/t.svg"], "Cannot write"),
        (["--gold", "gold.mrg", "--svg", "t.svg"], "Leave it out"),
        (["--gold", "absent.mrg"], "absent.mrg"),
        (["--gold", "-"], "nothing to score"),
    ],
)
def test_a_mistake_gets_a_message(parse, arguments, message):
    result = parse(*arguments, input="((the cat) (sat down))")
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"cell": "awd-lstm"}, "--model on-lstm"), ({"backward": True}, "reads forwards")],
)
def test_other_models_are_refused(parse, fields, message):
    new_model(**fields).save("other.tblend")
    result = parse("--text", "cat", model="other.tblend")
    assert result.exit_code == 1
    assert message in result.stderr


def test_the_benchmark_puts_each_score_beside_the_published_one(tmp_path, capsys):
    (tmp_path / "wsj_sample").mkdir()
    (tmp_path / "wsj_sample/trees.txt.gz").write_bytes(gzip.compress(GOLD.encode()))
    arguments = ["--data", str(tmp_path), "--work", str(tmp_path)]
    with pytest.raises(SystemExit, match=r"benchmarks\.papers\.perplexity"):
        benchmark.main(arguments)
    (tmp_path / "ptb/on-lstm").mkdir(parents=True)
    grammarian().save(tmp_path / "ptb/on-lstm/model.tblend")
    benchmark.main(arguments)
    table = capsys.readouterr().out
    assert "| layer 2, published builder | 100.0 (47.7) | 100.0 (65.1) | 100.0 (61.4) |" in table
    assert "| layer 3, published builder | – (36.6) |" in table
    assert "| layer 1, neutral builder | 37.5 | 37.5 | 33.3 | 100.0 | – |" in table
    assert "layers of 24/16, 0.0M parameters, 2.5 epochs in 3 minutes" in table
    assert "part of the ptb training text" in table
