import gzip
import shutil

import torch
from tiny_bert import tokeniser_of
from transformers import BertConfig, BertModel

from benchmarks import ablation


def test_every_row_is_trained_without_a_test_split_and_kept(tmp_path, capsys, monkeypatch):
    tokeniser = tokeniser_of(["good", "bad", "film", *"0123456789"])
    tokeniser.save_pretrained(tmp_path / "encoder")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}
    encoder = BertModel(BertConfig(vocab_size=len(tokeniser), num_hidden_layers=2, **sizes))
    encoder.save_pretrained(tmp_path / "encoder")
    quick = {"teacher": str(tmp_path / "encoder"), "precision": "float32", "n_filters": 8}
    quick |= {"embedding_size": 8, "alone_steps": 3, "student_steps": 3}
    monkeypatch.setattr(ablation, "SETTINGS", ablation.SETTINGS | quick)
    monkeypatch.setattr(ablation, "TEACHER_STEPS", {"trec6": 2, "imdb": 2})
    monkeypatch.setattr(ablation, "N_AUGMENTED", 20)
    (tmp_path / "data" / "trec6").mkdir(parents=True)
    rows = "".join(f"good film {i},pos\nbad film {i},neg\n" for i in range(100))
    (tmp_path / "data/trec6/train.csv.gz").write_bytes(
        gzip.compress(f"text,label\n{rows}".encode())
    )
    folders = ["--data", str(tmp_path / "data"), "--work", str(tmp_path)]

    ablation.main([*folders, "--sets", "trec6"])
    printed = capsys.readouterr().out
    table = [line.strip("| ").split(" | ") for line in printed.splitlines()[2:9]]
    assert [row[0] for row in table] == list(ablation.TITLES.values())
    alone, with_ngrams, *_, teacher, _ = table
    assert with_ngrams[1] == teacher[3] == "100.0"
    assert float(with_ngrams[2]) < float(alone[2])
    assert "teachers of 3 and 2 steps" in printed

    shutil.rmtree(tmp_path / "data")
    ablation.main([*folders, "--sets", "trec6", "imdb", "--finished"])
    assert f"| {' | '.join(alone)} | – | – | – | – |" in capsys.readouterr().out
