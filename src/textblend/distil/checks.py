"""Refuse a request that cannot work, and point out settings that a run has no use for."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from textblend.architectures import ARCHITECTURES
from textblend.data.examples import Examples
from textblend.data.output_paths import check_output
from textblend.data.writers.sheet import check_sheet_name
from textblend.distil.further.fine_tuning import shape_of
from textblend.distil.routes import why_no_folds, why_not_automatic
from textblend.errors import ConfigError
from textblend.runtime.model import Model
from textblend.settings import Settings
from textblend.tasks import TASKS
from textblend.teachers.catalogue import is_llm, kind_of
from textblend.training import distributed


def check_request(
    settings: Settings,
    examples: Examples,
    source: object,
    start: Model | None,
    teacher_output: Path | None,
    checkpoints: Path | None,
) -> None:
    """`source` is the teacher: a name, a path, a model or a user's own object."""
    missing = [
        key for key in settings.missing_paths() if key != "teacher" or isinstance(source, str)
    ]
    if missing:
        raise ConfigError(
            "A model does not store the local teacher or files that it was trained with. "
            f"Pass the same --{missing[0].replace('_', '-')} again."
        )
    if settings.max_latency and distributed.world_size() > 1:
        raise ConfigError(
            "--max-latency times students, which the other processes would disturb. "
            "Run it without torchrun, perhaps on a teacher from --save-teacher."
        )
    check_task(settings, examples)
    if start:
        _check_training_further(settings, start)
    networks = [ARCHITECTURES.get(name) for name in (settings.architecture.name, settings.teacher)]
    if settings.vectors and not any(network and network.reads == "tokens" for network in networks):
        raise ConfigError(f"{settings.model} reads characters, so it has no use for --vectors.")

    kind = kind_of(source)
    if settings.backward_teacher and kind != "ulmfit":
        raise ConfigError("--backward-teacher goes with a language model as --teacher.")
    if teacher_output or settings.ensemble:
        wish = "save" if teacher_output else "make an ensemble with"
        if kind is None:
            raise ConfigError(f"This run has no teacher to {wish}. Name one with --teacher.")
        if kind in ("custom", "fasttext_model"):
            raise ConfigError(f"Cannot {wish} your own teacher: a model file cannot hold its code.")
    if checkpoints and kind == "custom":
        raise ConfigError(
            "A checkpoint cannot tell whether your own teacher has changed since it was written. "
            "Leave out checkpoints."
        )
    if settings.fixed.n_folds and not start:
        obstacle = "--save-teacher" if teacher_output else why_no_folds(examples, settings)
        if obstacle:
            raise ConfigError(f"Cross-validation cannot go with {obstacle}. Set n_folds to 0.")
    if (use := settings.fixed.teacher_use) not in (None, "fine-tuned") and not start:
        obstacle = "--save-teacher" if teacher_output else why_not_automatic(settings)
        if obstacle:
            raise ConfigError(
                f"A teacher_use of {use!r} cannot go with {obstacle}. Set it to 'fine-tuned'."
            )


def check_task(settings: Settings, examples: Examples) -> None:
    task = TASKS[examples.task]
    for key in ("min_precision", "threshold", "out_of_scope"):
        if not task.has_labels and getattr(settings, key) is not None:
            flag = f"--{key.replace('_', '-')}"
            raise ConfigError(f"A score has no label to withhold, so leave out {flag}.")
    obstacles = {
        f"--model {settings.model}": not settings.architecture.has_tables,
        "--ensemble": settings.ensemble,
        "--max-size": settings.max_size,
    }
    for name, is_there in obstacles.items():
        if is_there and task.is_exclusive and settings.out_of_scope is not None:
            raise ConfigError(f"--out-of-scope cannot go with {name}. Train it as a plain label.")


def _check_training_further(settings: Settings, start: Model) -> None:
    if settings.teacher != "none":
        raise ConfigError("A model is trained further on the labels alone, with no teacher.")
    if settings.has_limits or settings.vectors:
        raise ConfigError("A model that is trained further keeps its shape and its word vectors.")
    asked = {"model": settings.model, **settings.sizes}
    for key, value in shape_of(start).items():
        if asked.get(key) not in (None, value):
            raise ConfigError(f"A model that is trained further keeps its {key}.")


def check_outputs(teacher: Path | None, labels: Path | None, inputs: Mapping[str, Any]) -> None:
    """Only the main process writes them, so under torchrun the others need no such folder."""
    if teacher and distributed.is_main_process():
        check_output(teacher, inputs)
    if labels:
        check_sheet_name(labels)
        check_output(labels, inputs)


def check_llm_is_named(source: object, user_keys: Collection[str]) -> None:
    """A model's stored plan must not send texts anywhere, since nobody reads it first."""
    if is_llm(source) and "teacher" not in user_keys:
        raise ConfigError(
            f"The model was taught by {source!r:.60}. To send texts to it again, name it as "
            "--teacher."
        )


def unused_settings(keys: Collection[str], settings: Settings, source: object) -> Iterator[str]:
    """A notice for the `keys`, which the user has set, that have no effect on this run.

    A stored plan names every setting, so one that has its default value gets no notice.
    """
    kind = kind_of(source)
    values, defaults = settings.to_dict(), Settings().to_dict()
    keys = [key for key in keys if values.get(key) != defaults.get(key)]
    needs = {
        "a teacher": (kind is not None, ("soft_weight", "temperature", "teacher_vectors")),
        "an LLM as the teacher": (is_llm(source), ("max_requests",)),
        "--ensemble": (settings.ensemble, ("teacher_weight",)),
        "a language model as the teacher": (
            kind == "ulmfit",
            ("lm_rate", "teacher_rate", "lm_steps"),
        ),
        "a pretrained encoder as the teacher": (kind == "transformer", ("n_frozen_layers",)),
    }
    for need, (is_met, dependent_keys) in needs.items():
        if not is_met and (unused := [key for key in dependent_keys if key in keys]):
            yield f"Ignoring {' and '.join(unused)}, which would need {need}."
