"""The recipes for pandas, Polars, DuckDB and Spark give the model's answers, nulls included."""

import csv
import shutil
import sys
from collections import Counter

import pyarrow.parquet as pq
import pytest
import tiny_models
from doc_pages import blocks, run_example
from numpy.testing import assert_array_equal

TEXTS = [*tiny_models.WORDS, 'card, "declined"\nreset my login', None, "Straße 退款"] * 300


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Each row's label, from a model that abstains on some."""
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "tickets.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(TEXTS)])
    model = tiny_models.table()
    least = model.predict_proba(tiny_models.WORDS).max(axis=1).min()
    model = model.abstaining(threshold=float(least) + 1e-3)
    model.save("tickets.tblend")
    assert None in model.predict(tiny_models.WORDS)
    labels = [text and model.predict(text) for text in TEXTS]
    assert len(set(labels)) > 2
    return labels


def test_pandas(expected):
    left = run_example("columns.md", "pandas")
    tickets, model = left["tickets"], left["model"]
    assert tickets["team"].to_numpy(object, na_value=None).tolist() == expected
    assert tickets[model.labels[0]].isna().tolist() == [text is None for text in TEXTS]
    assert_array_equal(tickets[model.labels].iloc[0], model.predict_proba(TEXTS[0]))


def test_polars(expected):
    assert run_example("columns.md", "Polars")["tickets"]["team"].to_list() == expected
    assert pq.read_table("routed.parquet")["team"].to_pylist() == expected


def test_duckdb(expected):
    assert dict(run_example("columns.md", "DuckDB")["counts"]) == Counter(expected)


@pytest.fixture
def spark(tmp_path, monkeypatch):
    """A session that listens on loopback only."""
    sql = pytest.importorskip("pyspark.sql")
    if not shutil.which("java"):
        pytest.skip("needs Java")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    settings = {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.local.dir": str(tmp_path / "spark"),
    }
    with sql.SparkSession.builder.config(map=settings).getOrCreate() as session:
        yield session


def test_spark(expected, spark):
    arrow_recipe, pandas_recipe = blocks("columns.md", "Spark")
    left = {"__name__": "__main__"}
    exec(arrow_recipe.code, left)
    assert left["spark"] is spark
    rows = pq.read_table("routed").to_pylist()
    assert {int(row["id"]): row["team"] for row in rows} == dict(enumerate(expected))
    exec(pandas_recipe.code, left)
    assert [row[0] for row in left["tickets"].select(left["team"]("text")).collect()] == expected
