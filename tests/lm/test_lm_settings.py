import math
from pathlib import Path

import pytest
import tiny_lm
import torch

from textblend.errors import ConfigError
from textblend.lm.settings import LmSettings, load_lm_settings
from textblend.networks.language import LanguageNetwork


@pytest.mark.parametrize(("cell", "millions"), [("awd-lstm", 24), ("on-lstm", 25)])
def test_the_published_recipes_have_the_published_sizes(cell, millions):
    config = LmSettings.from_dict({"preset": "published", "model": cell})
    with torch.device("meta"):
        network = LanguageNetwork(cell, config.sizes, 10_000)
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6) == millions
    assert LmSettings.from_dict(config.to_dict()) == config


@pytest.mark.parametrize("preset", ["small", "published"])
def test_an_optimiser_brings_its_own_rate(preset):
    for optimiser, rate in ("adam", 0.006), ("nt-asgd", 30):
        settings = {"preset": preset, "optimiser": optimiser}
        assert LmSettings.from_dict(settings).learning_rate == rate
        assert LmSettings.from_dict(settings | {"learning_rate": 1}).learning_rate == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "lstm"}, "model must be 'awd-lstm' or 'on-lstm'"),
        ({"model": []}, "model must be"),
        ({"hidden_sizes": [16, 24]}, "must equal embedding_size"),
        ({"hidden_sizes": "wide"}, "hidden_sizes must be one or more whole numbers"),
        ({"hidden_sizes": [0, 16]}, "hidden_sizes of awd-lstm must be"),
        ({"preset": "large"}, "preset must be"),
        ({"learning_rate": math.nan}, "learning_rate must be a number"),
        ({"steps": True}, "steps must be a whole number from 1 up"),
        ({"chunk_size": 4}, "awd-lstm has no size 'chunk_size'"),
        ({"model": "on-lstm", "chunk_size": 5}, "chunk_size"),
        ({"input_dropout": 1}, "input_dropout must be a number from 0.0 to 0.95"),
        ({"restart_epochs": 3}, "unless the optimiser"),
        ({"backward": "yes"}, "true or false"),
        ({"epoch": 3}, "Unknown setting 'epoch'"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(ConfigError, match=message):
        tiny_lm.config(**changes)


def test_settings_are_frozen():
    with pytest.raises(AttributeError):
        LmSettings().steps = 3


def test_a_stored_plan_keeps_its_steps_unless_it_gets_another_budget():
    path = Path(__file__).with_name("format1-on-lstm.tblend")
    assert load_lm_settings(path, {"seed": 1}).steps
    settings = load_lm_settings(path, {"time_budget": "2m"})
    assert (settings.time_budget, settings.steps, settings.restart_steps) == (120, None, None)
