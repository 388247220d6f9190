"""The ensemble of Pahwa (2018): γ · teacher + (1 − γ) · student."""

from textblend.distil.teaching import TrainedTeacher
from textblend.errors import TeacherError
from textblend.inference.ensemble import ensemble_model
from textblend.supervised.calibration import calibrate
from textblend.supervised.dataset import Dataset
from textblend.supervised.ensembles import tune_weights
from textblend.supervised.finishing import Candidate, microseconds
from textblend.teachers.protocol import Teacher


def check_pair(teacher: Teacher, dataset: Dataset) -> None:
    """A saved teacher may have more labels than the data, which will do for blending only."""
    if teacher.is_trained and dataset.task.name != "score":
        known = set(map(str, dataset.labels))
        extra = [label for label in teacher.to_model(dataset).labels if str(label) not in known]
        if extra:
            raise TeacherError(
                f"An ensemble's models need the same labels, but no row has {extra[0]!r:.60}, "
                f"which {teacher.name} has."
            )


def pair_up(
    teacher: TrainedTeacher, student: Candidate, dataset: Dataset, teacher_weight: float | str
) -> Candidate:
    assert teacher.model
    valid, task, outputs = dataset.valid, dataset.task, [teacher.outputs, student.outputs]
    if isinstance(teacher_weight, str):
        teacher_weight = tune_weights(outputs, valid.dense_targets, valid.weights, task.name)[0]
    mean = teacher_weight * teacher.outputs + (1 - teacher_weight) * student.outputs
    model = ensemble_model([student.model, teacher.model], [1 - teacher_weight, teacher_weight])
    model, score = (
        calibrate(model, dataset.columns.export(mean), dataset.valid_targets)[0],
        dataset.score(mean),
    )
    result = {
        "name": "ensemble",
        task.metric: score,
        "bytes": model.n_bytes,
        "microseconds": microseconds(model, valid.texts),
        "teacher_weight": teacher_weight,
    }
    return Candidate(model, result, (score, 0.0), mean)
