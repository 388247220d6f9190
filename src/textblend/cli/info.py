"""textblend info"""

from typing import Any

import textblend
from textblend.cli.options import AsJson, ModelPath
from textblend.cli.output import print_facts, print_json, stdout
from textblend.cli.results import results_table

_MAX_LISTED = 30


def info(model_path: ModelPath, as_json: AsJson = False) -> None:
    """Describe a model: its labels and size, the active kernel, and how it was trained."""
    facts = textblend.load(model_path).info()
    if as_json:
        print_json(facts)
        return
    training = facts.pop("training", None) or {}
    if facts["kernel"] == "numpy":
        facts["kernel"] = "numpy (the slower path, with no native code)"
    else:
        facts["kernel"] += " (native code)"
    print_facts((name.replace("_", " ").capitalize(), _show(v)) for name, v in facts.items())
    if not training:
        return
    stdout.print()
    try:
        stdout.print(results_table(training))
    except (KeyError, TypeError, ValueError):  # the record is free-form
        print_facts([("Training", _show(training))])


def _show(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_show(item)}" for name, item in value.items())
    if isinstance(value, list):
        more = f" and {len(value) - _MAX_LISTED:,} more" if len(value) > _MAX_LISTED else ""
        return ", ".join(map(str, value[:_MAX_LISTED])) + more
    return f"{value:,}" if isinstance(value, int) else str(value)
