"""A cache of finished runs, so that an interrupted benchmark resumes where it stopped."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textblend.files import replacing

Result = dict[str, Any]
MODEL_FILE = "model.tblend"


@dataclass(frozen=True)
class CachedRun:
    """The folder of one training run or measurement. It is finished once it has `result.json`.

    Runs share no file, so separate processes can compute different ones at the same time.
    """

    folder: Path

    def read(self) -> Result | None:
        """Return the result, or None if the run is unfinished."""
        try:
            result: Result = json.loads((self.folder / "result.json").read_bytes())
        except FileNotFoundError:
            return None
        return result

    def read_or_compute(self, compute: Callable[[Path], Result]) -> Result:
        """Return the cached result. If there is none, call `compute(folder)` and cache that."""
        result = self.read()
        if result is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            result = compute(self.folder)
            with replacing(self.folder / "result.json") as draft:
                draft.write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
        return result


def peer_run(work: Path, set_name: str, peer_name: str) -> CachedRun:
    return CachedRun(work / set_name / peer_name)


def textblend_run(work: Path, set_name: str, budget_seconds: float, seed: int) -> CachedRun:
    return CachedRun(work / set_name / f"textblend-{budget_seconds:g}s-seed{seed}")


def finished_runs(work: Path, set_name: str) -> list[tuple[CachedRun, Result]]:
    """Return the dataset's finished textblend runs, in order of budget and then seed."""
    runs = map(CachedRun, (work / set_name).glob("textblend-*"))
    finished = [(run, result) for run in runs if (result := run.read()) is not None]
    return sorted(finished, key=lambda pair: (pair[1]["budget_seconds"], pair[1]["seed"]))


def longest_run(work: Path, set_name: str) -> tuple[CachedRun, Result] | None:
    """Return the finished textblend run of seed 0 that had the largest time budget."""
    runs = [run for run in finished_runs(work, set_name) if run[1]["seed"] == 0]
    return runs[-1] if runs else None
