"""Choosing where to train. The GPUs here are pretended: torch lists them, and cannot use them."""

import pytest
import torch
from support_desk import ALONE, messages, run, save

import textblend

pytestmark = pytest.mark.skipif(
    torch.cuda.is_available() or torch.mps.is_available(), reason="needs a machine with no GPU"
)
LM = "--set embedding_size=8 --set hidden_sizes=8 --set batch_size=4 --set steps=2"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("data.csv", messages(300))


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_a_gpu_that_cannot_train_gives_way_to_the_cpu(kind, monkeypatch):
    monkeypatch.setattr(torch.get_device_module(kind), "is_available", lambda: True)
    assert f"cannot train on {kind}" in run(f"train data.csv -o m.tblend {ALONE}")
    assert textblend.load("m.tblend").info()["training"]["device"] == "cpu"
    assert "--device cpu" in run(f"train data.csv -o m.tblend {ALONE} --device {kind}", code=1)
    assert kind not in run(f"train data.csv -o m.tblend {ALONE} --device cpu")


@pytest.mark.parametrize(
    "line",
    [
        f"train data.csv -o m.tblend {ALONE}",
        f"lm train data.csv -o lm.tblend {LM}",
        "lm find-rate data.csv",
        "compare data.csv --test data.csv --models cnn",
    ],
)
def test_a_device_that_is_not_there_is_named(line):
    assert "no cuda device" in run(f"{line} --device cuda", code=1)
    assert "'tpu'" in run(f"{line} --device tpu", code=1)


def test_a_plan_does_not_tie_its_replay_to_a_device():
    run(f"train data.csv -o m.tblend {ALONE} --device cpu")
    assert not textblend.load("m.tblend").info()["training"]["plan"].get("device")
