import json

import pytest

from textblend.config import TrainConfig, parse_duration, read_config
from textblend.errors import ConfigError


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("10m", 600), ("1h30m", 5400), ("1.5H", 5400), (" 2 min ", 120), ("1m 5s", 65)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "10", "m", "-5m", "10ms", "1d", "1,5m", "soon"])
def test_unclear_durations_are_refused(text):
    with pytest.raises(ConfigError, match="90s, 10m"):
        parse_duration(text)


def test_a_plan_survives_json():
    plan = TrainConfig(widths=(2, 4), teacher_steps=7, precision="bfloat16", augment=False)
    assert TrainConfig.from_dict(json.loads(json.dumps(plan.to_dict()))) == plan


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sead", 1),
        ("seed", -1),
        ("seed", 1.5),
        ("seed", True),
        ("seed", None),
        ("soft_weight", 1.1),
        ("temperature", float("nan")),
        ("time_budget", 0),
        ("widths", []),
        ("widths", [9]),
        ("widths", 3),
        ("model", "rnn"),
        ("teacher", ""),
        ("augment", "no"),
        ("precision", ["float32"]),
        ("student_steps", 0),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ConfigError, match=name):
        TrainConfig.from_dict({name: value})


def test_toml_as_windows_saves_it(tmp_path):
    path = tmp_path / "Plan.TOML"
    path.write_bytes(b'\xef\xbb\xbftime_budget = "2m"\r\nwidths = [3, 4]\r\ntemperature = 1\r\n')
    assert read_config(path) == TrainConfig(time_budget=120, widths=(3, 4), temperature=1)


@pytest.mark.parametrize(
    ("name", "content"), [("a.toml", "seed = "), ("a.json", "[1]"), ("a.yaml", "seed: 1")]
)
def test_an_unreadable_config_is_named(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(ConfigError, match=name):
        read_config(tmp_path / name)
