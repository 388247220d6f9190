"""Finished results, one file per cell of a table, so that a rerun computes only what is missing."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textblend.files import replacing

Result = dict[str, Any]
MODEL_FILE = "model.tblend"


@dataclass(frozen=True)
class Cell:
    """A folder holding a trained model and, once that is complete and scored, `result.json`.

    Cells share no file, so separate processes can fill different ones at the same time.
    """

    folder: Path

    def read(self) -> Result | None:
        """Return the result, or None if the cell is unfinished."""
        try:
            result: Result = json.loads((self.folder / "result.json").read_bytes())
        except FileNotFoundError:
            return None
        return result

    def fill(self, compute: Callable[[Path], Result]) -> Result:
        """Return the kept result, calling `compute(folder)` first if there is none."""
        result = self.read()
        if result is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            result = compute(self.folder)
            with replacing(self.folder / "result.json") as draft:
                draft.write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
        return result


def peer_cell(work: Path, set_name: str, peer_name: str) -> Cell:
    return Cell(work / set_name / peer_name)


def textblend_cell(work: Path, set_name: str, budget_seconds: float, seed: int) -> Cell:
    return Cell(work / set_name / f"textblend-{budget_seconds:g}s-seed{seed}")


def finished_runs(work: Path, set_name: str) -> list[tuple[Cell, Result]]:
    """Return the set's finished textblend cells, in order of budget and then seed."""
    cells = map(Cell, (work / set_name).glob("textblend-*"))
    finished = [(cell, result) for cell in cells if (result := cell.read()) is not None]
    return sorted(finished, key=lambda run: (run[1]["budget_seconds"], run[1]["seed"]))


def longest_run(work: Path, set_name: str) -> tuple[Cell, Result] | None:
    """Return the finished textblend cell of seed 0 that had the most time to train."""
    runs = [run for run in finished_runs(work, set_name) if run[1]["seed"] == 0]
    return runs[-1] if runs else None
