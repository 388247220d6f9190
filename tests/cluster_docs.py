"""The commands that docs/cluster.md shows."""

import shlex
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "cluster.md"


def examples(program):
    lines = PAGE.read_text(encoding="utf-8").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith(f"    {program} ")]
