"""textblend info"""

from itertools import islice
from pathlib import Path
from typing import Any

import textblend
from textblend.cli.options import AsJson, ModelPath
from textblend.cli.output import notice, print_facts, print_json, stdout
from textblend.cli.results import results_table
from textblend.runtime import container

_MAX_LISTED = 30
_MAX_CHARACTERS = 2000  # of one value, since a terminal takes minutes to lay out megabytes
_TEACHER_KEYS = ("format_version", "role", "architecture", "name", "task", "labels")


def info(model_path: ModelPath, as_json: AsJson = False) -> None:
    """Describe a model: its labels and size, the active kernel, and how it was trained."""
    facts = _teacher_facts(model_path) or textblend.load(model_path).info()
    if as_json:
        print_json(facts)
        return
    training = facts.pop("training", None)
    if kernel := facts.get("kernel"):
        slow = kernel == "numpy"
        facts["kernel"] += " (the slower path, with no native code)" if slow else " (native code)"
    print_facts(
        (name.replace("_", " ").capitalize(), _show(value))
        for name, value in facts.items()
        if value is not None
    )
    if container.is_teacher(facts):
        notice("A saved teacher does not predict. Pass it to `textblend train --teacher`.")
    if not training:
        return
    stdout.print()
    try:
        stdout.print(results_table(training))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):  # it is free-form
        print_facts([("Training", _show(training))])


def _teacher_facts(path: Path) -> dict[str, Any] | None:
    metadata = container.read_metadata(path) if path.is_file() else {}  # a pipe is read only once
    if not container.is_teacher(metadata):
        return None
    return {key: metadata.get(key) for key in _TEACHER_KEYS}


def _show(value: Any) -> str:
    if isinstance(value, dict):
        text = ", ".join(f"{name} {_show(item)}" for name, item in value.items())
    elif isinstance(value, list):
        items = (f"{item:.3g}" if isinstance(item, float) else str(item) for item in value)
        text = ", ".join(item[:60] for item in islice(items, _MAX_LISTED))
        text += f" and {len(value) - _MAX_LISTED:,} more" if len(value) > _MAX_LISTED else ""
    else:
        text = f"{value:,}" if type(value) is int else str(value)
    return text if len(text) <= _MAX_CHARACTERS else text[:_MAX_CHARACTERS] + "..."
