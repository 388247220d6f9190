"""A language model as a teacher, or one for each direction."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from textblend.distil.run import Run
from textblend.errors import TeacherError
from textblend.inference.ensemble import ensemble_model
from textblend.inference.network import word_vectors
from textblend.lm.fine_tuning import known_rows
from textblend.lm.model import load_language_model
from textblend.lm.ulmfit import Ulmfit
from textblend.runtime.model import Model
from textblend.supervised.dataset import Dataset
from textblend.supervised.finishing import export_network
from textblend.supervised.fitting import network_logits
from textblend.teachers.saved import mean_logits
from textblend.text.tokeniser import UNK_ID
from textblend.training.checkpoints import State
from textblend.training.clock import Stage
from textblend.training.loop import step_seconds

_TIMING_SHARE, _STEPPING_SHARE = 0.015, 0.92  # of the teacher's time; the rest is for validation
_LM_SHARE = 0.3  # of the time for steps, or more if the classifier has no use for it


class UlmfitTeacher:
    is_trained, is_quick = False, False

    def __init__(self, run: Run) -> None:
        self.name, self._run, backward = run.plan.teacher, run, run.plan.backward_teacher
        self._models = [load_language_model(Path(name)) for name in (self.name, backward) if name]
        if backward and not self._models[1].backward:
            raise TeacherError(f"{backward} reads forwards. lm train --backward makes the other.")
        if backward and self._models[0].backward:
            raise TeacherError(f"{self.name} reads backwards too. Give --teacher the forward one.")

    @property
    def max_tokens(self) -> int:
        return self._learners[0].inputs.max_length

    @max_tokens.setter
    def max_tokens(self, length: int) -> None:
        for learner in self._learners:
            learner.inputs = learner.inputs.with_length(length)

    def pieces(self) -> list[str]:
        return self._models[0].pieces

    def prepare(self, dataset: Dataset, *, precision: str, seed: int) -> None:
        run, self._task = self._run, dataset.task.name
        self._learners = [Ulmfit(model, dataset, run.plan, run.device) for model in self._models]

    def fit(self, dataset: Dataset, stage: Stage, steps: int | None) -> int:
        run, lm_steps = self._run, self._run.plan.lm_steps
        rows = known_rows(self._models[0], dataset.tokeniser).numpy()[dataset.train.tokens.ids]
        known = (rows > UNK_ID).sum() / max(len(rows), 1)
        stage.reporter.notice(f"The language model knows {known:.1%} of the running text.")
        if steps is None or lm_steps is None:
            with stage.substage("Timing its steps") as part:
                found = part.cached(lambda: self._affordable_steps(dataset, stage.seconds))
            lm_steps, steps = found["lm"], int(found["steps"])
        run.decide(lm_steps=lm_steps)
        for learner, side in zip(self._learners, ("", "backward "), strict=False):
            if lm_steps:
                with stage.substage(f"Fine-tuning the {side}language model") as part:
                    torch.manual_seed(run.plan.seed)
                    learner.fine_tune(part, lm_steps)
            with stage.substage(f"Training the {side}classifier") as part:
                torch.manual_seed(run.plan.seed)
                learner.classify(part, steps)
        return steps

    def to_model(self, dataset: Dataset) -> Model:
        models = [export_network(each.network, each.inputs, dataset) for each in self._learners]
        return ensemble_model(models, [1, 1]) if len(models) > 1 else models[0]

    def freeze(self) -> None:
        pass

    def logits(self, texts: Sequence[str]) -> Tensor:
        tokens = self._learners[0].inputs.encode(texts)
        found = torch.stack([network_logits(e.network, e.inputs, tokens) for e in self._learners])
        return mean_logits(found, torch.full((len(found), 1, 1), 1 / len(found)), self._task)

    def word_vectors(self, pieces: Sequence[str]) -> Tensor:
        return word_vectors(self._learners[0].network, self._learners[0].inputs, pieces)

    def n_bytes(self) -> int:
        return 4 * sum(w.numel() for each in self._learners for w in each.network.parameters())

    def _affordable_steps(self, dataset: Dataset, seconds: float) -> State:
        """Each direction takes the same steps. Those that the plan fixes stay as they are."""
        lm_cost = cost = 0.0
        for model in self._models:
            trial = Ulmfit(model, dataset, self._run.plan, self._run.device)
            trial.inputs = trial.inputs.with_length(self.max_tokens)
            share = _TIMING_SHARE / len(self._models)
            lm_cost += step_seconds(trial.language_exercise(), share * seconds)
            cost += step_seconds(trial.classifier_exercise(), share * seconds)
        (max_lm_steps, max_steps), seconds = trial.max_steps, _STEPPING_SHARE * seconds
        lm_steps, steps = self._run.plan.lm_steps, self._run.plan.teacher_steps
        if lm_steps is None:
            lm_seconds = max(_LM_SHARE * seconds, seconds - (steps or max_steps) * cost)
            lm_steps = min(int(lm_seconds / lm_cost), max_lm_steps)
        steps = steps or min(int((seconds - lm_steps * lm_cost) / cost), max_steps)
        return {"lm": lm_steps, "steps": max(steps, 1)}
