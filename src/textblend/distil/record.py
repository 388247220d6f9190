"""The record of training that a model stores, and what a later run reads from it."""

import hashlib
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace

import textblend
from textblend.architectures import ARCHITECTURES
from textblend.data.examples import Examples
from textblend.labelling.raw_texts import Request
from textblend.runtime import container, overlap
from textblend.runtime.building import with_training
from textblend.runtime.model import Model
from textblend.runtime.model_file import LANGUAGE_MODEL, TRANSFORMER
from textblend.settings import Plan, Settings
from textblend.supervised.dataset import Dataset
from textblend.teachers.catalogue import is_file
from textblend.text.privacy import MIN_ROWS
from textblend.training import distributed
from textblend.training.clock import Clock

_CHUNK_ROWS = 1024
_ALL_ROWS = "learnt_every_row"


def describe_run(
    settings: Settings, plan: Plan, dataset: Dataset, clock: Clock, device: torch.device
) -> dict[str, Any]:
    return {
        "version": textblend.__version__,
        "plan": replace(settings, fixed=plan).without_paths().to_dict(),
        "n_train": len(dataset.train),
        "n_unlabelled": len(dataset.unlabelled),
        "device": device.type,
        "n_threads": torch.get_num_threads(),
        **distributed.provenance(),
        "seconds": clock.elapsed(),
        "metric": dataset.task.metric,
        "weighted": bool(np.ptp(dataset.valid.weights) > 0),
    }


def origins(examples: Examples, split_seed: int, start: Model | None) -> dict[str, Any]:
    """The part of the record that is about the data: its split, a sketch and the privacy floor."""
    earlier = overlap.stored_sketches(start) if start else []
    sketches = [overlap.TextSketch(examples.texts).stored(), *earlier]
    record = {"split_seed": split_seed, overlap.RECORD_KEY: sketches[: overlap.MAX_SKETCHES]}
    has_floor = not start or "min_rows" in start.info()["training"]
    return record | ({"min_rows": MIN_ROWS} if has_floor else {})


def save_teacher(
    model: Model, was_ready: bool, dataset: Dataset, origins: Mapping[str, Any], path: Path
) -> None:
    """Its sketch leaves out the validation rows, so that a later student may validate on them."""
    if not was_ready:
        sketch = overlap.TextSketch(dataset.train.texts).stored()
        model = with_training(model, {**origins, overlap.RECORD_KEY: [sketch]})
    model.save(path)


def split_seed(teacher: object, seed: int) -> int:
    """A saved teacher's own seed, so that the rows which it did not train on are held out again."""
    for metadata in _saved_models(teacher):
        if metadata.get("architecture") == LANGUAGE_MODEL:  # its seed split no labelled rows
            continue
        record = metadata["training"]
        plan = record.get("plan")
        found = record.get("split_seed", plan.get("seed") if isinstance(plan, dict) else None)
        if isinstance(found, int):
            return found
    return seed


def rows_learnt(plan: Plan, earlier: object, is_flattered: bool) -> dict[str, bool]:
    """The part of the record that says whether the model, or an `earlier` one, held rows out."""
    is_inherited = any(each["training"].get(_ALL_ROWS) for each in _saved_models(earlier))
    flags = {_ALL_ROWS: plan.n_folds or plan.refit or is_inherited, "is_flattered": is_flattered}
    return {key: True for key, is_set in flags.items() if is_set}


def has_learnt(earlier: object, texts: Sequence[str]) -> bool:
    """Whether a saved model learnt some of these texts, and held none of its own rows out.

    No split of the texts is then sure to be new to it, since a sketch cannot tell which they are.
    """
    records = [each["training"] for each in _saved_models(earlier)]
    sketch = overlap.TextSketch(texts if any(each.get(_ALL_ROWS) for each in records) else ())
    return any(sketch.share_in(record) for record in records if record.get(_ALL_ROWS))


def has_public_words(teacher: object) -> bool:
    """False for a model from before the privacy floor, whose vocabulary may hold secrets."""
    models = _saved_models(teacher)

    def is_vetted(metadata: dict[str, Any]) -> bool:
        is_marked = {"min_rows", "imported_from"} & metadata["training"].keys()
        return bool(is_marked) or metadata.get("architecture") == TRANSFORMER

    return not models or is_vetted(models[0]) or all(map(is_vetted, models[1:] or models))


def _saved_models(teacher: object) -> list[dict[str, Any]]:
    """The metadata of a teacher that is a saved model, followed by that of its members."""
    if isinstance(teacher, Model):
        metadata = teacher.file.metadata
    elif is_file(teacher):
        with container.loading(str(teacher)):
            metadata = container.read_metadata(str(teacher))
    else:
        return []
    members = metadata.get("members")
    found = [metadata, *(members if isinstance(members, list) else ())]
    return [m for m in found if isinstance(m, dict) and isinstance(m.get("training"), dict)]


def fingerprint(
    settings: Settings,
    splits: Sequence[Examples],
    unlabelled: Sequence[str],
    labels: Request | None,
    teacher: object,
    start: Model | None,
    device: torch.device,
) -> str:
    """A digest of all that a run depends on. It resumes only from checkpoints with the same one."""
    digest = hashlib.sha256()

    def add(*values: object) -> None:
        digest.update(pickle.dumps(values))  # far quicker than repr, and never loaded

    add(repr([textblend.__version__, torch.__version__, device, settings, start and start.info()]))
    add(repr(labels and (labels.descriptions, labels.task)))
    columns: list[Sequence[object]] = [unlabelled]
    for split in splits:
        add(split.task, split.label_names)
        columns += [split.texts, split.targets, split.weights or ()]
    for column in columns:
        add(len(column))
        for row in range(0, len(column), _CHUNK_ROWS):
            add(column[row : row + _CHUNK_ROWS])
    if isinstance(teacher, Model):
        digest.update(teacher.file.to_bytes())
    names = {settings.teacher, settings.backward_teacher or "none", settings.vectors or "none"}
    for source in map(Path, sorted(names - {"auto", "none", *ARCHITECTURES})):
        for path in sorted(source.iterdir()) if source.is_dir() else [source]:
            if path.is_file():
                add(path.name, path.stat().st_size, path.stat().st_mtime_ns)
    return digest.hexdigest()[:16]
