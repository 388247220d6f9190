"""The command line: `python -m examples.translation`, from the root of the repository."""

import sys
from contextlib import closing
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from rich.console import Console
from typer import Argument, Option, Typer

from textblend.errors import TextBlendError
from textblend.progress import ConsoleReporter

from .experiment import STUDENT, TEACHER, Experiment, Model
from .scoring import table
from .text import read_pairs
from .translator import Translator

Work = Annotated[Path, Option(file_okay=False, help="The folder of checkpoints and models.")]
_WORK = Path(__file__).with_name("work")

app = Typer(help="Translate German to English.", add_completion=False, no_args_is_help=True)


class Split(StrEnum):
    VALID = "valid"
    TEST = "test"


@app.command()
def train(
    data: Annotated[Path, Argument(help="The folder of sentence pairs.")],
    work: Work = _WORK,
    split: Annotated[Split, Option(help="What to score. Choose settings on valid.")] = Split.TEST,
    only: Annotated[list[Model] | None, Option(help="Leave out the other students.")] = None,
    teacher_steps: Annotated[int, Option(min=1)] = TEACHER.steps,
    student_steps: Annotated[int, Option(min=1)] = STUDENT.steps,
    seed: Annotated[int, Option(min=0, max=2**32)] = 0,
) -> None:
    """Train the teacher and the three students, or resume. Then print their BLEU and time."""
    pairs, held_out = read_pairs(data, "train"), read_pairs(data, split)
    teacher = replace(TEACHER, steps=teacher_steps, seed=seed)
    student = replace(STUDENT, steps=student_steps, seed=seed)
    console = Console(stderr=True, markup=False, highlight=False)
    with closing(ConsoleReporter(console)) as reporter:
        experiment = Experiment(pairs, work, teacher, student, reporter)
        models = [model for model in Model if not only or model in (Model.TEACHER, *only)]
        translators = {model: experiment.translator(model) for model in models}
    print(table(translators, held_out))


@app.command()
def translate(
    sentences: list[str],
    work: Work = _WORK,
    model: Model = Model.WORD_LEVEL,
    beam_size: Annotated[int, Option(min=1, max=100, help="1 is greedy search.")] = 1,
) -> None:
    """Print the translation of each sentence, by a model that `train` saved."""
    print(*Translator.load(work / f"{model}.pt").translate(sentences, beam_size), sep="\n")


if __name__ == "__main__":
    try:
        app()
    except (OSError, TextBlendError) as error:
        sys.exit(f"Error: {error}")
