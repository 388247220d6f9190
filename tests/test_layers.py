"""Imports point one way."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "src" / "textblend"
LAYERS = [
    *("errors", "extras", "limits", "files", "units", "architectures", "tasks"),
    *("text", "progress", "runtime", "data", "evaluation", "settings"),
    *("networks", "inference", "training", "supervised", "lm", "teachers", "distil", "compare"),
    *("api", "integrations", "fasttext", "datatrove", "cli"),
]
HEAVY = {"torch", "transformers", "tokenizers", "sklearn", "scipy"}


def imports(layer):
    for path in [*SOURCE.glob(f"{layer}.py"), *SOURCE.glob(f"{layer}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)


def test_every_part_has_a_layer():
    parts = {path.relative_to(SOURCE).parts[0].removesuffix(".py") for path in SOURCE.rglob("*.py")}
    assert parts - {"__init__", "__main__"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_below(layer):
    names = list(imports(layer))
    ours = {name[1] for name in names if name[0] == "textblend" and name[1:]}
    assert ours <= set(LAYERS[: LAYERS.index(layer) + 1])
    # The tasks' methods for training import torch themselves, which test_tasks.py checks.
    if layer not in ["tasks", *LAYERS[LAYERS.index("networks") : -1]]:
        assert not HEAVY & {name[0] for name in names}
