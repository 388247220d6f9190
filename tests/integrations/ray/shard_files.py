"""Shards, and the rows that `predict` makes of them."""

import gzip
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from runtime.students import CORPUS
from typer.testing import CliRunner

from textblend.cli.app import app

WORDS = " ".join(CORPUS).split()


def write_shard(name, n_rows=20, seed=0, column="text"):
    rng, path = random.Random(f"{name} {seed}"), Path("shards", name)
    rows = [
        {"id": f"{name} {row}", column: " ".join(rng.choices(WORDS, k=rng.randrange(1, 9)))}
        for row in range(n_rows)
    ]
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
        path.write_bytes(gzip.compress(lines) if path.suffix == ".gz" else lines)
    return path


def command(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def results(folder):
    return sorted(path for path in Path(folder).iterdir() if path.name[0].isdigit())


def rows_in(*paths):
    rows = []
    for path in map(Path, paths):
        if path.suffix == ".parquet":
            rows += pq.read_table(path).to_pylist()
        else:
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            rows += map(json.loads, data.splitlines())
    return rows


def local_rows(*arguments, suffix=".jsonl"):
    outcome = command("predict", *arguments, "-o", f"local{suffix}")
    assert outcome.exit_code == 0, outcome.output
    return rows_in(f"local{suffix}")
