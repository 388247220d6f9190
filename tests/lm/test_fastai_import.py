"""Importing checkpoints. fastai wrote the fixtures: see scripts/make_fastai_fixture.py."""

import gzip
import io
import json
import os
import pickle
import random
import tarfile
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

from textblend.cli.app import app
from textblend.errors import ModelFileError
from textblend.lm import fastai
from textblend.lm.fastai import convert, load_vocabulary, read_checkpoint
from textblend.lm.model import load_language_model
from textblend.text.fastai import NEWLINE

HERE = Path(__file__).parent
ARCHIVE = HERE / "fastai1.tgz"


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tiny():
    return read_checkpoint(ARCHIVE)


def run(*arguments):
    arguments = ["lm", "import", "-o", "lm.tblend", *map(str, arguments)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def write(weights, vocabulary, name="lm/lstm.pth", **how):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(weights, path, **how)
    path.with_name("itos.pkl").write_bytes(pickle.dumps(vocabulary))
    return path


def pack(files, name="lm.tgz"):
    with tarfile.open(name, "w:gz") as archive:
        for path, data in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return Path(name)


def refusal(*arguments):
    result = run(*arguments)
    assert result.exit_code == 1
    assert not Path("lm.tblend").exists()
    return result.stderr


def assert_predicts_as_fastai(model, version=1, tolerance=1e-5):
    record = json.loads((HERE / f"fastai{version}.json").read_text())
    entries = [token.replace(NEWLINE, "\n") for token in model.tokeniser.vocabulary]
    assert entries[:2] == ["xxbos", "xxunk"]
    assert sorted(entries) == sorted(set(record["vocabulary"]) - {"xxfake"})
    ids = [entries.index(token) if token in entries else 1 for token in record["tokens"][0]]
    if version == 1:
        assert model.stream(record["texts"][:1]).tolist() == [*ids, 0]
    logits = model.network.decode(model.network(torch.tensor([ids])).outputs[0])
    wanted = torch.tensor(record["logits"])[:, list(map(record["vocabulary"].index, entries))]
    torch.testing.assert_close(logits, wanted, atol=tolerance, rtol=0)


@pytest.mark.parametrize("version", [1, 2])
def test_an_imported_model_predicts_as_fastai_did(version):
    result = run(HERE / f"fastai{version}.tgz")
    assert "Assuming a forward model" in result.stderr
    assert [path.name for path in Path().iterdir()] == ["lm.tblend"]
    model = load_language_model("lm.tblend")
    assert (model.cell, model.tokens, model.sizes.hidden_sizes) == ("awd-lstm", "fastai", (6, 6, 4))
    assert_predicts_as_fastai(model, version)


@pytest.mark.parametrize("source", ["outer", "outer/lm", "outer/lm/lstm.pth", "lm.tgz"])
def test_files_are_found_by_extension(tiny, source):
    folder = write(tiny.weights, tiny.vocabulary, "outer/lm/lstm.pth").parent
    for name in "._lstm.pth", "._itos.pkl", "README":
        (folder / name).write_text("attributes")
    pack({f"../{path.name}": path.read_bytes() for path in folder.iterdir()})
    assert_predicts_as_fastai(convert(read_checkpoint(Path(source))))


def test_an_archive_may_have_been_unzipped():
    Path("lm.tar").write_bytes(gzip.decompress(ARCHIVE.read_bytes()))
    assert_predicts_as_fastai(convert(read_checkpoint(Path("lm.tar"))))


def test_one_of_several_files_must_be_named(tiny):
    write(tiny.weights, tiny.vocabulary, "lm/a.pth")
    Path("lm/itos.pkl").rename("lm/right.pkl")
    write({}, [], "lm/b.pth")
    assert "several weights files (a.pth, b.pth)" in refusal("lm")
    assert "--vocabulary" in refusal("lm/a.pth")
    assert run("lm/a.pth", "--vocabulary", "lm/right.pkl").exit_code == 0


@pytest.mark.parametrize(
    ("name", "flags", "backward"),
    [
        ("lm/lstm_bwd.pth", [], True),
        ("wt103-bwd/lstm.pth", [], True),
        ("bwd/lstm_fwd.pth", [], False),
        ("lm/lstm.pth", ["--backward"], True),
        ("lm/lstm_bwd.pth", ["--forward"], False),
    ],
)
def test_direction(tiny, name, flags, backward):
    result = run(write(tiny.weights, tiny.vocabulary, name), *flags)
    assert ("Assuming a" in result.stderr) == (not flags)
    assert load_language_model("lm.tblend").backward is backward


def test_half_precision(tiny):
    run(write({name: weight.half() for name, weight in tiny.weights.items()}, tiny.vocabulary))
    assert_predicts_as_fastai(load_language_model("lm.tblend"), tolerance=0.02)


def test_the_copy_that_dropout_masked_is_ignored(tiny):
    tiny.weights["0.rnns.1.module.weight_hh_l0"] = torch.zeros(24, 6)
    assert_predicts_as_fastai(convert(tiny))


def test_the_layout_and_tokens_of_fastai_0_7(tiny):
    weights = {
        name.replace("weight_hh", "module.weight_hh").replace("_dp.emb", "_with_dropout.embed"): w
        for name, w in tiny.weights.items()
        if not name.endswith(("weight_hh_l0", "decoder.bias"))
    }
    old = {"xxunk": "_unk_", "xxbos": "xbos", "xxup": "t_up", "xxrep": "tk_rep"}
    vocabulary = [old.get(token, token) for token in tiny.vocabulary]
    run(write(weights, vocabulary, "lm/fwd_wt103.h5", _use_new_zipfile_serialization=False))
    model = load_language_model("lm.tblend")
    assert not model.network.bias.any()
    rows = [tiny.vocabulary.index(t.replace(NEWLINE, "\n")) for t in model.tokeniser.vocabulary]
    model.network.bias += tiny.weights["1.decoder.bias"][rows]
    assert_predicts_as_fastai(model)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"1.decoder.weight": torch.zeros(3, 4)}, "not tied"),
        ({"0.rnns.1.weight_hh_l0_raw": None}, "0.rnns.1.weight_hh_l0 is missing"),
        ({"0.rnns.1.module.bias_ih_l0": torch.zeros(5)}, "wrong shape"),
        ({"0.rnns.1.module.bias_ih_l0": torch.full([24], torch.nan)}, "out of range"),
        ({"0.rnns.0.module.weight_ih_l0_reverse": torch.zeros(1)}, "not a one-way AWD-LSTM"),
        ({"encoder.weight": torch.zeros(1)}, "only an encoder"),
        ({"0.encoder.weight": torch.zeros(1, 1).expand(10**6, 10**6)}, "not a dense tensor"),
        ({"1.decoder.bias": [1.0]}, "not a dense tensor"),
        ({"model": 3}, "not a model's state"),
    ],
)
def test_other_weights_are_refused(tiny, changes, reason):
    weights = {name: w for name, w in (tiny.weights | changes).items() if w is not None}
    assert reason in refusal(write(weights, tiny.vocabulary))


def test_other_vocabularies_are_refused(tiny):
    n = len(tiny.vocabulary)
    for vocabulary, reason in [
        (tiny.vocabulary[1:], f"for {n} tokens and its vocabulary has {n - 1}"),
        (list(map(str, range(n))), "lacks xxbos"),
        ([f"▁{token}" for token in tiny.vocabulary], "SentencePiece"),
        ({"itos": tiny.vocabulary}, "not a plain list"),
        ([tiny.vocabulary, ["neg", "pos"]], "not a plain list"),
    ]:
        assert reason in refusal(write(tiny.weights, vocabulary))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_vocabulary_is_read_as_pickle_reads_it(protocol):
    vocabulary = ["\n \n ", "", "é\ud800", "x" * 300, *map(str, range(1100))] * 2
    assert load_vocabulary(pickle.dumps(vocabulary, protocol)) == vocabulary


def test_pickled_code_is_not_run(tiny):
    with_code = {"model": tiny.weights, "opt": MakesAFolder()}
    assert "mkdir), which is never run" in refusal(write(with_code, tiny.vocabulary))
    assert "not a plain list" in refusal(write(tiny.weights, [MakesAFolder()]))
    assert not Path("ran").exists()


def test_wrong_paths_are_refused(tiny):
    assert "No such file" in refusal("absent.tgz")
    assert "no weights file" in refusal(pack({"notes.txt": b"hello"}))
    write(tiny.weights, tiny.vocabulary)
    assert "The output is the checkpoint" in refusal("lm", "-o", "lm/itos.pkl")


def test_an_archive_that_is_cut_short_or_fails_its_checksum_is_refused():
    data = ARCHIVE.read_bytes()
    for damaged in b"", b"<html>", data[: len(data) // 2], data[:-8] + bytes(4) + data[-4:]:
        Path("lm.tgz").write_bytes(damaged)
        assert "damaged" in refusal("lm.tgz")


def test_limits(tiny, monkeypatch):
    path = write(tiny.weights, tiny.vocabulary)
    os.truncate("lm/itos.pkl", fastai.MAX_VOCABULARY_BYTES + 1)
    assert "limit of 16,000,000 bytes" in refusal(path)
    monkeypatch.setattr(fastai, "MAX_MEMBERS", 1)
    assert "limit of 1 files" in refusal(ARCHIVE)
    monkeypatch.setattr(fastai, "MAX_BYTES", 1000)
    assert "limit of 1,000 bytes" in refusal(ARCHIVE)


def test_a_changed_byte_gives_a_message_or_a_model_that_loads(tiny):
    folder = write(tiny.weights, tiny.vocabulary).parent
    files = {path: path.read_bytes() for path in sorted(folder.iterdir())}
    rng, outcomes = random.Random(0), set()
    for path, data in [*files.items()] * 20:
        place = rng.randrange(len(data))
        path.write_bytes(data[:place] + rng.randbytes(1) + data[place + 1 :])
        try:
            convert(read_checkpoint(folder)).save("lm.tblend")
        except ModelFileError:
            outcomes.add("refused")
        else:
            outcomes.add(load_language_model("lm.tblend").cell)
        path.write_bytes(data)
    assert outcomes == {"refused", "awd-lstm"}
