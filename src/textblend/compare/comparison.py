"""Train and score the models of one comparison, in a folder that keeps what is finished."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from textblend.compare.cache import (
    ModelFolder,
    Result,
    examples_key,
    key_of,
    read_json,
    settings_key,
    write_json,
)
from textblend.compare.lineup import ULMFIT, Entry, Lineup
from textblend.compare.scoring import interval, score, unseen_labels
from textblend.data.examples import Examples
from textblend.data.split import MAX_VALID_ROWS
from textblend.distil import recipe
from textblend.distil.word_vectors import WordVectors, open_vectors
from textblend.errors import DataError
from textblend.files import replacing
from textblend.inference.ensemble import EnsembleModel, ensemble_model
from textblend.inference.loading import load
from textblend.inference.runner import TorchModel
from textblend.progress import Reporter
from textblend.runtime.building import with_training
from textblend.runtime.overlap import RECORD_KEY, TextSketch
from textblend.settings import Settings
from textblend.supervised.calibration import ValidationTargets, calibrate
from textblend.supervised.dataset import OutputColumns
from textblend.supervised.ensembles import tune_weights
from textblend.supervised.holdout import hold_out
from textblend.tasks import TASKS, Floats
from textblend.training.checkpoints import remove_checkpoints
from textblend.training.device import best_device, default_preset

_MAY_BE_SLOW = " It used most of its time, so it may only need a longer --time-budget."


class Comparison:
    """Call `run` with each of the lineup's entries, in order."""

    def __init__(
        self,
        lineup: Lineup,
        examples: Examples,
        test: Examples,
        folder: Path,
        *,
        valid: Examples | None = None,
        unlabelled: Sequence[str] = (),
        vectors: WordVectors | None = None,
        lm_texts: Sequence[str] = (),
    ) -> None:
        """`lm_texts` are further unlabelled texts, which only ULMFiT reads."""
        if not test:
            raise DataError("There are no labelled rows to test on.")
        self.lineup, self.test, self.folder = lineup, test, folder
        self._examples, self._valid, self._unlabelled = examples, valid, unlabelled
        self._vectors, self._is_warm, self._lm_texts = vectors, False, lm_texts
        seed = lineup.base.seed
        self._trained_on, held_out = hold_out(examples, valid, seed=seed, reporter=Reporter())
        order = np.random.default_rng(seed).permutation(len(held_out))
        self._held_out = held_out.take(sorted(order[:MAX_VALID_ROWS].tolist()))
        self._data_key = key_of([examples_key(examples), valid and examples_key(valid)], unlabelled)
        self._test_key = examples_key(test)
        self._digests: dict[str, str] = {}  # of each model that is finished

    def caveats(self) -> Iterator[str]:
        """What a reader of the test figures should know."""
        if unseen := unseen_labels(self._examples.labels(), self.test):
            yield (
                f"No training row has {len(unseen):,} of the test labels, such as "
                f"{unseen[0]!r:.60}. Every model gets those wrong."
            )
        seen = set(self._examples.texts).union(self._held_out.texts)
        if n_shared := sum(text in seen for text in self.test.texts):
            yield (
                f"Training or validation rows have {n_shared:,} of the {len(self.test):,} "
                "test texts, which flatters the scores."
            )

    def run(self, entry: Entry, reporter: Reporter) -> Result:
        """The entry's result. Only the files that are missing, stale or damaged are made again."""
        files, settings = self._files(entry.name), self.lineup.settings(entry)
        preset = settings.preset or default_preset(best_device(settings.device))
        settings = settings.changed(preset=preset)
        key = key_of(
            [self._data_key, entry.name, settings_key(settings)],
            [*(self._digests[name] for name in entry.sources), *self._own_texts(entry)],
        )
        make = (
            partial(self._average, entry)
            if entry.kind == "ensemble"
            else partial(self._train, entry, settings, reporter)
        )
        self._digests[entry.name] = files.keep(files.model, key, make)
        remove_checkpoints(files.checkpoints)
        key = key_of([self._digests[entry.name], self._test_key])
        files.keep(files.outputs, key, partial(self._predict, entry, reporter))
        files.keep(files.result, key, partial(self._score, entry))
        return read_json(files.result)

    def _own_texts(self, entry: Entry) -> Sequence[str]:
        return self._lm_texts if entry.model == ULMFIT else ()

    def _files(self, name: str) -> ModelFolder:
        return ModelFolder(self.folder / name)

    def _outputs(self, name: str, split: str) -> Floats:
        with np.load(self._files(name).outputs) as arrays:
            return np.asarray(arrays[split])

    def _train(self, entry: Entry, settings: Settings, reporter: Reporter, path: Path) -> None:
        if path.exists():
            reporter.notice(f"{path} is damaged, or for other data or settings. Training it again.")
        if entry.teacher:
            teacher = str(self._files(entry.teacher).model.resolve())
            settings = settings.changed(teacher=teacher, baseline=False)
        self._warm_up(reporter)
        model = recipe.train(
            self._examples,
            settings,
            valid=self._valid,
            unlabelled=[*self._unlabelled, *self._own_texts(entry)],
            vectors=self._vectors if settings.vectors else None,
            teacher_only=entry.model == ULMFIT,
            checkpoints=self._files(entry.name).checkpoints,
            reporter=reporter,
        )
        record = model.info()["training"]
        if failure := record.get("failure"):
            is_slow = not failure["is_starved"] and record["seconds"] > settings.time_budget / 2
            reporter.notice(failure["message"] + _MAY_BE_SLOW * is_slow)
        if any(other.teacher == entry.name for other in self.lineup.entries):
            # As in any saved teacher, the sketch leaves out the rows that its student validates on.
            sketch = TextSketch(self._trained_on.texts).stored()
            model = with_training(model, record | {RECORD_KEY: [sketch]})
        model.save(path)

    def _warm_up(self, reporter: Reporter) -> None:
        """Read the vectors before the first model, so that they count against no model's budget."""
        settings = self.lineup.base
        if settings.vectors and not self._is_warm:
            self._vectors = self._vectors or open_vectors(
                settings.vectors, reporter, device=settings.device
            )
            texts = [*self._examples.texts, *self._unlabelled]
            self._vectors.warm_up(texts, settings.vocabulary_size)
            self._is_warm = True

    def _average(self, entry: Entry, path: Path) -> None:
        start, weight = time.perf_counter(), self.lineup.base.teacher_weight
        members = [load(self._files(name).model) for name in entry.sources]
        rows, outputs = (
            self._held_out,
            [self._outputs(name, "validation") for name in entry.sources],
        )
        targets = ValidationTargets(
            TASKS[rows.task],
            OutputColumns(members[0].labels).encode(rows).toarray(),
            np.array(rows.weights or [1] * len(rows), np.float32),
        )
        if isinstance(weight, str):
            weight = tune_weights(outputs, targets.targets, targets.weights, targets.task)[0]
        mean = weight * outputs[0] + (1 - weight) * outputs[1]
        model = calibrate(ensemble_model(members, [weight, 1 - weight]), mean, targets)[0]
        record = {"teacher_weight": float(weight), "seconds": time.perf_counter() - start}
        with_training(model, model.info()["training"] | record).save(path)

    def _predict(self, entry: Entry, reporter: Reporter, path: Path) -> None:
        reporter.progress("Testing", 0, 1)
        model = load(self._files(entry.name).model)
        if isinstance(model, TorchModel):
            model = model.on(best_device(self.lineup.base.device))

        def outputs(split: str, rows: Examples) -> Floats:
            if entry.kind != "ensemble" or not isinstance(model, EnsembleModel):
                return model.outputs(rows.texts)
            weight: float = model.info()["training"]["teacher_weight"]
            teacher, student = (self._outputs(name, split) for name in entry.sources)
            return model.calibrated(weight * teacher + (1 - weight) * student)

        test, valid = outputs("test", self.test), outputs("validation", self._held_out)
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, test=test, validation=valid)
        reporter.progress("Testing", 1, 1)

    def _score(self, entry: Entry, path: Path) -> None:
        files = self._files(entry.name)
        model, outputs = load(files.model), self._outputs(entry.name, "test")
        held_out, record = self._outputs(entry.name, "validation"), model.info()["training"]
        result = {
            "name": entry.name,
            "title": entry.title,
            "test": score(outputs, model.labels, self.test),
            "interval": interval(outputs, model.labels, self.test),
            "validation": score(held_out, model.labels, self._held_out),
            "bytes": files.model.stat().st_size,
            "seconds": record["seconds"],
            "teacher_weight": record["teacher_weight"] if entry.kind == "ensemble" else None,
            "plan": record.get("plan"),
        }
        write_json(path, result)
