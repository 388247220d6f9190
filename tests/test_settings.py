import json

import pytest
import toy

from textblend.errors import ConfigError
from textblend.settings import Settings, read_settings
from textblend.units import parse_duration, parse_latency, parse_size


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
    plan = Settings.of(widths=(2, 4), teacher_steps=7, precision="bfloat16", augment=False)
    assert Settings.of(**json.loads(json.dumps(plan.to_dict()))) == plan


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
        ("widths", "3"),
        ("n_layers", 2),
        ("teacher_weight", "auto"),
        ("teacher_sizes", {"n_filters": 8}),
        ("preset", "large"),
        ("recipe", "soup"),
        ("chosen", {"teacher": "lstm"}),
        ("model", "rnn"),
        ("teacher", ""),
        ("augment", "no"),
        ("precision", ["float32"]),
        ("student_steps", 0),
        ("n_frozen_layers", -1),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ConfigError, match=name):
        Settings.of(**{name: value})


def test_toml_as_windows_saves_it(tmp_path):
    path = tmp_path / "Plan.TOML"
    path.write_bytes(b'\xef\xbb\xbftime_budget = "2m"\r\nwidths = [3, 4]\r\ntemperature = 1\r\n')
    expected = Settings.of(time_budget=120, widths=(3, 4), temperature=1)
    assert toy.resolve(path) == expected


@pytest.mark.parametrize(
    ("name", "content"), [("a.toml", "seed = "), ("a.json", "[1]"), ("a.yaml", "seed: 1")]
)
def test_an_unreadable_config_is_named(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(ConfigError, match=name):
        read_settings(tmp_path / name)


def test_the_paper_recipe_is_the_papers_set_up():
    config = toy.resolve(None, None, recipe="paper")
    assert (config.teacher_weight, config.soft_weight, config.temperature) == (0.4, 0.5, 1)
    assert (config.augment, config.batch_size, config.weight_decay) == (False, 64, 0)
    assert (config.model, config.teacher) == ("kim-cnn", "lstm")


def test_flags_override_a_recipe_which_overrides_a_file(tmp_path):
    path = tmp_path / "c.toml"
    path.write_text("seed = 5\ntemperature = 9\n[teacher_sizes]\npooling = 'last'\n")
    changes = ["widths=2, 3", "soft-weight = tune", "teacher_sizes.hidden_sizes=32"]
    config = toy.resolve(path, changes, recipe="paper", teacher="bilstm")
    assert (config.seed, config.temperature, config.soft_weight) == (5, 1, "tune")
    assert (config.teacher, config.sizes["widths"]) == ("bilstm", (2, 3))
    assert config.teacher_sizes == {"pooling": "last", "hidden_sizes": 32}


def test_another_teacher_or_recipe_drops_what_a_file_set_for_its_own(tmp_path):
    path = tmp_path / "c.toml"
    path.write_text("recipe = 'paper'\nteacher = 'lstm'\nteacher_sizes.hidden_sizes = 8\n")
    assert toy.resolve(path, None, teacher="none").teacher_sizes == {}
    assert toy.resolve(path, None, recipe="default").temperature == Settings().temperature


def test_a_chosen_shape_cannot_leave_lambda_open():
    with pytest.raises(ConfigError, match="soft_weight"):
        Settings.of(soft_weight="tune", chosen={"n_filters": 4})


@pytest.mark.parametrize("assignment", ["n_filters", "=3", "n_filters="])
def test_an_assignment_needs_both_sides(assignment):
    with pytest.raises(ConfigError, match="KEY=VALUE"):
        toy.resolve(None, [assignment])


@pytest.mark.parametrize(
    ("text", "n_bytes"),
    [("1MB", 10**6), ("1.5 mb", 1_500_000), ("500kB", 500_000), ("1MiB", 2**20)],
)
def test_sizes(text, n_bytes):
    assert parse_size(text) == n_bytes


@pytest.mark.parametrize(("text", "microseconds"), [("5us", 5), ("5 µs", 5), ("0.5ms", 500)])
def test_latencies(text, microseconds):
    assert parse_latency(text) == microseconds


@pytest.mark.parametrize("parse", [parse_size, parse_latency])
@pytest.mark.parametrize("text", ["", "5", "-1MB", "1,5MB", "small", "5 parsecs"])
def test_unclear_limits_are_refused(parse, text):
    with pytest.raises(ConfigError):
        parse(text)
