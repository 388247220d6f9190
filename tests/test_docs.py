"""The docs' examples run, their links lead somewhere, and the references are complete."""

import inspect
import json
import re
import shutil
import sys
import tomllib
from pathlib import Path

import nbformat
import pytest
from doc_pages import ROOT, blocks, read
from doc_stand_ins import save_encoder, shorten_training, write_user_files
from nbclient import NotebookClient
from typer.main import get_command
from typer.testing import CliRunner

import textblend
from textblend.cli.app import app
from textblend.lm.settings import LmSettings
from textblend.settings import KEYS, Settings

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = sorted(
    {*MANUAL, *(p for f in (".", "benchmarks", "examples", "js") for p in (ROOT / f).glob("*.md"))}
)
NOTEBOOK = ROOT / "examples" / "tickets.ipynb"


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda p: p.relative_to(ROOT).as_posix())


def commands_under(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_under(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


COMMANDS = dict(commands_under(get_command(app)))


def flags_of(command):
    names = (name for option in command.params for name in option.opts + option.secondary_opts)
    return {name for name in names if name.startswith("--")}


def quoted(text):
    """The flags and names that a text has in code spans."""
    spans = re.findall(r"`([^`]+)`", re.sub(r"(?s)```.*?```", "", text))
    return {word for span in spans for word in re.findall(r"[\w-]+", span)}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    save_encoder(folder)
    return str(folder)


@pytest.fixture(scope="module")
def user_files(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("user_files")
    with pytest.MonkeyPatch.context() as patch:
        shorten_training(patch, encoder)
        write_user_files(folder)
    return folder


@each([p for p in MANUAL if any(b.is_run and b.language in ("sh", "python") for b in blocks(p))])
@pytest.mark.filterwarnings("ignore::textblend.errors.TextBlendWarning")
def test_a_pages_examples_run_in_order(page, user_files, encoder, tmp_path, monkeypatch):
    # A new user has only the clone.
    files = "examples" if page.name in ("README.md", "tutorial.md") else ""
    shutil.copytree(user_files / files, tmp_path / files, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    shorten_training(monkeypatch, encoder)
    # datatrove would otherwise remember where a relative path led, and mislead other tests.
    monkeypatch.setattr("datatrove.io.DataFolder.cachable", False)
    variables = {"__name__": "__main__"}
    for block in blocks(page):
        if block.is_run and block.language == "python":
            exec(compile(block.code, f"an example in {page.name}", "exec"), variables)
        elif block.is_run and block.language == "sh":
            for program, *arguments in block.commands():
                assert program == "textblend", "mark the block with <!-- not run: REASON -->"
                done = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert done.exit_code == 0, f"{arguments}: {done.stderr}"


def test_the_commands_that_are_not_run_still_parse():
    skipped = [b for page in MANUAL for b in blocks(page) if b.language == "sh" and not b.is_run]
    lines = [words for block in skipped for words in block.commands() if "textblend" in words]
    assert lines
    for words in lines:
        words = words[words.index("textblend") + 1 :]
        n_words = 1 if words[0] in COMMANDS else 2
        name = " ".join(words[:n_words])
        assert COMMANDS[name].make_context(name, words[n_words:]).params


def test_the_config_file_is_valid():
    [config] = blocks("commands.md", "Settings")
    assert Settings.of(**tomllib.loads(config.code)).teacher_sizes


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_under_its_command_in_the_reference(name):
    listed = quoted(read("commands.md", name)) | quoted(read("commands.md", "Reading flags"))
    assert flags_of(COMMANDS[name]) - listed == set()


@each([page for page in MANUAL if page.name != "benchmarks.md"])
def test_every_flag_that_a_page_names_exists(page):
    named = {word for word in quoted(read(page)) if word.startswith("--")}
    assert named - set().union(*map(flags_of, [get_command(app), *COMMANDS.values()])) == set()


@pytest.mark.parametrize(
    ("heading", "keys"), [("Settings", KEYS), ("lm train", LmSettings.__struct_fields__)]
)
def test_every_setting_is_in_the_reference(heading, keys):
    assert set(keys) - quoted(read("commands.md", heading)) == set()


def test_every_public_name_and_argument_is_in_the_python_reference():
    functions = textblend.train, textblend.evaluate, textblend.load
    arguments = {name for function in functions for name in inspect.signature(function).parameters}
    assert {*textblend.__all__, *arguments} - quoted(read("python.md")) == set()


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", read(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_every_local_link_has_its_target(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_notebook_is_stored_without_outputs():
    cells = nbformat.read(NOTEBOOK, as_version=4).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def test_the_notebook_runs_and_shows_progress_the_model_and_the_result(
    user_files, encoder, tmp_path, monkeypatch
):
    folder = shutil.copytree(user_files / "examples", tmp_path / "examples")
    kernel = tmp_path / "kernels" / "python3"  # ahead of any that the user has installed
    kernel.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": argv, "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    set_up = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
        "import doc_stand_ins, pytest\n"
        f"doc_stand_ins.shorten_training(pytest.MonkeyPatch(), {encoder!r})"
    )
    notebook.cells.insert(1, nbformat.v4.new_code_cell(set_up))
    NotebookClient(notebook, timeout=600).execute(cwd=folder)

    def shown(call, kind):
        [cell] = [c for c in notebook.cells if c.cell_type == "code" and call in c.source]
        return "".join(out.data["text/html"] for out in cell.outputs if out.output_type == kind)

    progress = shown("textblend.train(", "display_data")
    assert "Blending" in progress and "100%" in progress
    model = shown("textblend.train(", "execute_result")
    assert "<table" in model and "billing" in model
    result = shown("textblend.evaluate(", "execute_result")
    assert "Accuracy" in result and "billing" in result
    assert textblend.load(folder / "tickets.tblend").task == "single"
