"""The published pages are what the recorded results render to, and a run can replace them."""

import importlib
import re
import shlex
import shutil

import pytest

from benchmarks import accuracy, footprint, jobs, render, server, sizes
from benchmarks.common import options, tables
from benchmarks.common.cache import textblend_run
from benchmarks.timing import comparison

FOLDER = render.RESULTS_PAGE.parent
STALE = "out of date: run python -m benchmarks.render"


@pytest.fixture
def pages(tmp_path, monkeypatch):
    """A copy of the results and the pages, for a test to overwrite."""
    monkeypatch.setattr(tables, "RESULTS", shutil.copytree(tables.RESULTS, tmp_path / "results"))
    for name in "RESULTS_PAGE", "SUMMARY_PAGE", "README", "PLOT":
        copy = tmp_path / getattr(render, name).name
        monkeypatch.setattr(render, name, shutil.copy(getattr(render, name), copy))


def names(pattern, folder):
    paths = [*folder.glob(pattern), *folder.glob(f"papers/{pattern}")]
    return {".".join(path.relative_to(folder).with_suffix("").parts) for path in paths}


def test_the_results_page_is_rendered_from_the_results():
    assert render.RESULTS_PAGE.read_text("utf-8") == render.results_page(), STALE


def test_the_summary_has_the_same_figures():
    readme = render.README.read_text("utf-8")
    assert readme == render.summary_page(readme), STALE
    page = render.SUMMARY_PAGE.read_text("utf-8")
    assert page == render.summary_page(page), STALE
    assert page == render.summary_page(re.sub(r"(?m)^\|.*\n", "", page))  # no table is by hand


def test_every_benchmark_has_results_and_a_section():
    commands = names("[a-z]*.py", FOLDER) - {"render"}
    assert commands == names("*.yaml", tables.RESULTS) == set(render.TITLES)


@pytest.mark.parametrize("page", [render.RESULTS_PAGE, render.SUMMARY_PAGE, FOLDER / "README.md"])
def test_links_lead_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    assert links
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text("utf-8"))
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [render.RESULTS_PAGE, FOLDER / "README.md"])
def test_every_published_command_is_accepted(page, monkeypatch):
    class ParsedError(Exception):
        pass

    def parse_only(parser, arguments, parse=options._Parser.parse_args):
        raise ParsedError(parse(parser, arguments).benchmark)

    monkeypatch.setattr(options._Parser, "parse_args", parse_only)
    pattern = r"(?m)^    python -m benchmarks\.(?!render)(\S+)(.*)"
    commands = re.findall(pattern, page.read_text("utf-8"))
    assert commands
    for name, arguments in commands:
        with pytest.raises(ParsedError, match=f"^{name}$"):
            importlib.import_module(f"benchmarks.{name}").main(shlex.split(arguments))


@pytest.mark.parametrize("benchmark", [accuracy, jobs, comparison, footprint, server])
def test_a_new_run_has_the_columns_that_the_summary_reads(benchmark):
    name = "speed" if benchmark is comparison else benchmark.__name__.removeprefix("benchmarks.")
    [first, *_] = tables.read_results(name)
    assert set(first.tables[0].header) <= set(benchmark.HEADER)


def test_recording_replaces_or_appends_and_leaves_out_local_folders(pages, tmp_path):
    training = {"results": [{"name": "student", "accuracy": 0.9}], "kept": "student"}
    result = {"accuracy": 0.925, "bytes": 984_000, "training": training, "hardware": "Z80"}
    sizes.size_run(tmp_path, "trec6", 360, "1MB").read_or_compute(lambda folder: result)
    arguments = ["--work", str(tmp_path), "--finished", f"--data={tmp_path}", "--sets", "trec6"]
    [published] = tables.read_results("sizes")
    published.caveats = "A caveat.\n"
    tables.write_results("sizes", [published])

    sizes.main(arguments)
    assert tables.read_results("sizes") == [published]
    sizes.main([*arguments, "--record", "append"])
    earlier, added = tables.read_results("sizes")
    assert earlier == published
    sizes.main([*arguments, "--record", "replace"])
    assert tables.read_results("sizes") == [added]
    assert added.commands == ["python -m benchmarks.sizes --finished --sets trec6"]
    assert (added.tables[0].hardware, added.caveats) == ("Z80", "")

    render.main([])
    assert "| trec6 | 1MB | 90.0 | 92.5 | 0.98 |" in render.RESULTS_PAGE.read_text("utf-8")
    assert "| trec6 | 1MB | 92.5 | 0.98 |\n\nOn Z80:" in render.SUMMARY_PAGE.read_text("utf-8")


def test_the_headline_has_the_last_run_and_each_peer_s_last_figure(pages, tmp_path):
    student = {"name": "blended student", "accuracy": 1, "float_accuracy": 1, "int8_agreement": 1}
    training = {"results": [student], "kept": "blended student"}
    result = {"accuracy": 0.75, "budget_seconds": 60, "seed": 0, "hardware": "Z80"}
    for work, peer, score in ("old", "tfidf-svm", 0.995), ("new", "fasttext", 0.25):
        run = textblend_run(tmp_path / work, "dbpedia14", 60, 0)
        run.read_or_compute(lambda _: result | {"training": training})
        cached = accuracy.peer_run(tmp_path / work, "dbpedia14", peer)
        cached.read_or_compute(lambda _, score=score: {"accuracy": score})
        accuracy.main(["--work", str(tmp_path / work), "--finished", "--record", "append"])
    page = render.summary_page(render.README.read_text("utf-8"))
    assert "| DBpedia (a sample) | 75.0 | 25.0 | 99.5 | – | – |" in page


@pytest.mark.parametrize("name", ["trec6", "ag_news", "imdb"])
def test_accuracy_and_speed_are_published_for_the_same_models(name):
    [scores] = (row for row in render._accuracy() if row["Set"] == name)
    points = render.plot_points(name)
    for library in "textblend", "fastText", "model2vec":
        assert points[library][1] == pytest.approx(float(scores[library]), abs=0.11)
