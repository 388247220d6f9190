"""Columns of Arrow, Polars and pandas give what a list of their texts gives, and None for nulls."""

import _thread
import gc
import random
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from interrupts import interruptible
from numpy.testing import assert_array_equal
from students import CORPUS, FRAGMENTS, make_model

from textblend.errors import DataError
from textblend.runtime.batching import columns

STRINGS = pa.string(), pa.large_string(), pa.string_view()
INDICES = [pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
CELLS = [None, *CORPUS, "", "twelve bytes", "thirteen byte", None, None, *CORPUS[:3]]


def _in_halves(make, join):
    return lambda cells: join([make(cells[: len(cells) // 2]), make(cells[len(cells) // 2 :])])


def _polars(dtype):
    return _in_halves(lambda c: pl.Series(c, dtype=dtype), lambda s: pl.concat(s, rechunk=False))


def _pandas(dtype):
    return lambda cells: pd.Series(cells, dtype=dtype, index=range(len(cells), 0, -1))


IN_PLACE = {
    **{str(kind): lambda cells, kind=kind: pa.array(cells, kind) for kind in STRINGS},
    "chunked": _in_halves(lambda cells: pa.array(cells, pa.string()), pa.chunked_array),
    "dictionary": lambda cells: pa.array(cells, pa.string()).dictionary_encode(),
    "Polars": _polars(pl.String),
    "Polars categorical": _polars(pl.Categorical),
    "Polars enum": lambda cells: pl.Series(cells, dtype=pl.Enum(sorted({*cells} - {None}))),
    "pandas str": _pandas("str"),
    "pandas string": _in_halves(_pandas("string[pyarrow]"), pd.concat),
    "pandas Arrow": _pandas(pd.ArrowDtype(pa.string())),
    "pandas category": lambda cells: _pandas("str")(cells).astype("category"),
    "pandas index": lambda cells: pd.Index(cells, dtype="str"),
    "pandas array": lambda cells: pd.array(cells, dtype="str"),
}
BY_CELL = {
    "pandas object": _pandas(object),
    "pandas Python string": _pandas("string[python]"),
    "pandas object category": lambda cells: pd.Categorical(
        cells, pd.Index(sorted({*cells} - {None}), dtype=object)
    ),
    "Polars object": lambda cells: pl.Series(cells, dtype=pl.Object),
    "run ends": lambda cells: pc.run_end_encode(pa.array(cells, pa.string())),
}
MAKERS = IN_PLACE | BY_CELL


@pytest.fixture(scope="module")
def model():
    return make_model()


def check(model, column, cells, threads=1):
    texts = [cell for cell in cells if cell is not None]

    def with_nulls(results):
        results = iter(results)
        return [None if cell is None else next(results) for cell in cells]

    found = model.predict(column, threads=threads)
    assert (type(found), found) == (list, with_nulls(model.predict(texts)))
    expected = np.full((len(cells), len(model.labels)), np.nan, np.float32)
    expected[[cell is not None for cell in cells]] = model.outputs(texts)
    assert_array_equal(model.outputs(column, threads=threads), expected, strict=True)
    if model.task != "score":
        assert_array_equal(model.predict_proba(column, threads=threads), expected, strict=True)
        top = with_nulls(model.predict_top(texts, 2))
        assert model.predict_top(column, 2, threads=threads) == top


def random_cells(rng, n_rows):
    n_values, null_share = rng.choice([1, 5, 100]), rng.choice([0, 0, 0.1, 0.9, 1])
    values = ["".join(rng.choices(FRAGMENTS, k=rng.randint(0, 6))) for _ in range(n_values)]
    return [None if rng.random() < null_share else rng.choice(values) for _ in range(n_rows)]


def random_slice(rng, column):
    start = rng.randint(0, len(column) // 2)
    return column[start : rng.randint(start, len(column))]


@pytest.mark.parametrize("name", MAKERS)
def test_each_kind_of_column(model, name):
    for cells in CELLS, CORPUS, [None] * 3, []:
        check(model, MAKERS[name](cells), cells)
    rng = random.Random(name)
    for _ in range(10):
        cells = random_cells(rng, 40)
        start, column = rng.randint(0, 20), MAKERS[name](cells)
        rows = getattr(column, "iloc", column)
        check(model, rows[start:-3], cells[start:-3], threads=rng.choice([1, 3]))


@pytest.mark.parametrize("index_type", [None, *INDICES], ids=str)
@pytest.mark.parametrize("string_type", STRINGS, ids=str)
def test_random_slices_chunks_and_batches(string_type, index_type, monkeypatch):
    rng, model = random.Random(f"{string_type} {index_type}"), make_model()
    monkeypatch.setattr(columns, "_BLOCK_BYTES", 50)

    def strings():
        return random_slice(rng, pa.array(random_cells(rng, 60), string_type))

    def encoded(values):
        choices = [None, *range(len(values))]
        indices = pa.array(rng.choices(choices, k=60), index_type)
        return random_slice(rng, pa.DictionaryArray.from_arrays(indices, values))

    for _ in range(20 if index_type is None else 4):
        model._batch_rows = rng.choice([1, 7, 4096])
        shared = strings()  # a slice of it is another dictionary in the same buffers
        chunks = [
            encoded(rng.choice([shared, shared, shared[1:], strings()]))
            if index_type
            else strings()
            for _ in range(rng.randint(1, 5))
        ]
        column = pa.chunked_array(chunks)
        check(model, column, column.to_pylist(), threads=rng.choice([1, 1, 2]))


@pytest.mark.parametrize("name", ["string", "dictionary", "Polars", "pandas object"])
@pytest.mark.parametrize("task", ["single", "multi", "score", "abstaining"])
def test_each_task_and_the_numpy_kernel(task, name):
    if task == "abstaining":
        model = make_model().abstaining(threshold=0.6)
    else:
        model = make_model(task=task, thresholds=[0.5] * 3 if task == "multi" else None)
    for each in model, type(model)(model.file, kernel="numpy"):
        check(each, MAKERS[name](CELLS), CELLS)


@pytest.mark.parametrize("name", MAKERS)
def test_without_the_core(model, name, monkeypatch):
    monkeypatch.setattr(columns, "_HAS_CORE", False)
    check(model, MAKERS[name](CELLS), CELLS)


@pytest.mark.parametrize(
    "column",
    [
        pa.nulls(2),
        pa.nulls(2).dictionary_encode(),
        pa.nulls(2, pa.float64()),
        pa.array([None, None], pa.string()).dictionary_encode("encode"),
        pl.Series([None, None]),
        pd.Series([np.nan, np.nan]),  # what read_csv makes of an empty column
        pd.Series([pd.NA, pd.NaT], dtype=object),
    ],
)
def test_nulls_of_any_type(model, column):
    check(model, column, [None, None])
    check(model, column[:0], [])


def test_no_chunks_and_long_runs_without_a_text(model):
    check(model, pa.chunked_array([], pa.string()), [])
    nothing = [pa.array([], pa.string())] * 5000
    column = pa.chunked_array([*nothing, pa.nulls(140_000, pa.string()), CORPUS])
    assert model.predict(column) == [None] * 140_000 + model.predict(CORPUS)


def test_pandas_on_a_pyarrow_that_exports_no_stream(model, monkeypatch):
    """The base install does not choose pyarrow's version."""
    column = pd.Series(["refund", None], dtype="string[pyarrow]")
    monkeypatch.setattr(type(column.array), "__arrow_array__", lambda self: object())
    assert model.predict(column) == [model.predict("refund"), None]


def test_an_object_column_is_not_converted(model):
    cells = ["refund \ud800", None, np.str_("late")]  # Arrow cannot hold a lone surrogate
    check(model, pd.Series(cells, dtype=object), cells)


def test_each_used_value_of_a_dictionary_is_predicted_once(monkeypatch):
    model, asked = make_model(task="multi", thresholds=[0.1] * 3), []
    work = model._predict_batch
    monkeypatch.setattr(
        model, "_predict_batch", lambda texts, at: asked.extend(texts) or work(texts, at)
    )
    column = pa.DictionaryArray.from_arrays([4, 1, 4, 2] * 20_000, CORPUS)
    found = model.predict(pa.chunked_array([column[:3], column[3:]]))
    assert asked == [CORPUS[4], CORPUS[1], CORPUS[2]]
    assert found[0] == found[2] and found[0] is not found[2]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pa.array([None, 1]), r"position 1 is 1 \(int\), not a str"),
        (pa.array([b"ok"]), r"\(bytes\)"),
        (pa.array([1]).dictionary_encode(), r"\(int\)"),
        (pl.Series([["a"]]), "position 0"),
        (pl.Series([{"text": "a"}]), r"\(dict\)"),
        (pd.Series([0.5], dtype="float64[pyarrow]"), r"\(float\)"),
        (pd.Series([*["a"] * 5000, None, 7]), "position 5001 is 7"),
        (pd.MultiIndex.from_tuples([("a", "b")]), r"\(tuple\)"),
        (pd.DataFrame({"text": ["a"]}), "whole DataFrame. Choose its column"),
        (pl.DataFrame({"text": ["a"]}), "whole DataFrame"),
        (pl.LazyFrame({"text": ["a"]}), "whole LazyFrame"),
        (pa.table({"text": ["a"]}), "whole Table"),
        (pa.record_batch({"text": ["a"]}), "whole RecordBatch"),
        (pa.table({"text": ["a"]}).to_reader(), "it is a table"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_types_and_whole_tables_are_refused(model, column, message):
    for predict in model.predict, model.predict_proba:
        with pytest.raises(DataError, match=message):
            predict(column)


def peak_bytes(function, *arguments):
    function(*arguments)  # for what it imports
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("name", IN_PLACE)
def test_no_python_string_is_made(model, name):
    column = IN_PLACE[name](["refund".ljust(2_000_000), None, "late é".ljust(2_000_000)])
    assert peak_bytes(model.predict, column) < 1_000_000  # half of one text
    assert peak_bytes(model.predict_proba, column) < 1_000_000


def test_memory_beside_the_result_does_not_grow_with_the_texts(model):
    column = pa.array([None, *CORPUS] * 30_000)
    result_and_places = len(column) * (3 * 4 + 8)
    assert peak_bytes(model.predict_proba, column) < 1.2 * result_and_places + 4e6


def test_a_model_that_needs_strings_gets_them_a_few_at_a_time(monkeypatch):
    model, sizes = make_model(), []
    monkeypatch.setattr(model, "_predict_batch", lambda texts, _: sizes.append(len(texts)) or [])
    monkeypatch.setattr(columns.Column, "spread", lambda *_: None)
    model.predict(pa.array([" " * 2**20] * 10))
    assert sizes == [4, 4, 2]


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_it_and_the_memory_is_given_back(threads, monkeypatch):
    model, batches = make_model(), []
    fill = model._fill

    def interrupted(texts, position):
        batches.append(position)
        if position == 0:
            _thread.interrupt_main()
        return fill(texts, position)

    monkeypatch.setattr(model, "_fill", interrupted)
    gc.collect()
    before = pa.total_allocated_bytes()
    with interruptible(), pytest.raises(KeyboardInterrupt):
        model.predict_proba(pa.chunked_array([CORPUS * 5000] * 2), threads=threads)
    assert max(batches) < 20_000
    gc.collect()
    assert pa.total_allocated_bytes() == before


def test_polars_needs_neither_pyarrow_nor_pandas(model, tmp_path):
    model.save(tmp_path / "model.tblend")
    script = (
        "import sys; sys.modules.update(pyarrow=None, pandas=None); import polars, textblend; "
        "polars.Series.__iter__ = None; "
        "print(textblend.load(sys.argv[1]).predict(polars.Series(['refund', None])))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.tblend"])
    assert output.decode().strip() == str([model.predict("refund"), None])
