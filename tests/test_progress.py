import io
import warnings
from types import SimpleNamespace

import pytest
from rich.console import Console

from textblend import progress
from textblend.errors import DataError, TextBlendWarning


def test_a_stage_that_comes_again_is_timed_afresh(monkeypatch):
    times, log = iter([0, 10, 12, 70, 73]), io.StringIO()
    monkeypatch.setattr(progress, "time", SimpleNamespace(perf_counter=lambda: next(times)))
    reporter = progress.ConsoleReporter(Console(file=log))
    for done in (0, 1, 0, 1):
        reporter.progress("Fitting", done, 1)
    reporter.close()
    assert log.getvalue() == "Fitting: took 0:00:02\nFitting: took 0:00:03\n"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Give a longer --time-budget.", "Give a longer time_budget."),
        ("Pass --task score or --soft.", 'Pass task="score" or soft=True.'),
        ("Name it with --text-column NAME.", "Name it with text_column."),
        ("The --valid rows of --from", "The valid rows of start_from"),
        ("Pass --teacher nonesuch", "Pass teacher nonesuch"),
        ("The label '--seed' and ls --all", "The label '--seed' and ls --all"),
        ("Its 'run --model small now' or --soft", "Its 'run --model small now' or soft=True"),
        ("""Of "it's --soft" and --soft""", """Of "it's --soft" and soft=True"""),
        ("A model's --seed or labels' --soft", "A model's seed or labels' soft=True"),
        (f"{'a --seed ' * 9!r:.60}, or --soft", f"{'a --seed ' * 9!r:.60}, or soft=True"),
    ],
)
def test_flags_are_respelled_for_python(message, expected):
    assert progress.in_python_spelling(message) == expected


def test_a_python_caller_gets_warnings_and_errors_in_its_own_spelling(capsys):
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        pytest.raises(DataError, match=r"^Pass no_header=True\.$"),
        progress.reporting(None) as reporter,
    ):
        reporter.info("Routine news.")
        reporter.notice("Raise --time-budget.")
        raise DataError("Pass --no-header.")
    [warning] = caught
    assert (warning.category, warning.filename) == (TextBlendWarning, __file__)
    assert str(warning.message) == "Raise time_budget."
    assert capsys.readouterr() == ("", "")


def test_progress_can_be_asked_for_without_a_terminal(capsys):
    with progress.reporting(True) as reporter:
        reporter.progress("Fitting", 0, 1)
        reporter.progress("Fitting", 1, 1)
    assert capsys.readouterr().err.startswith("Fitting: took")


def test_bars_leave_standard_output_to_the_caller(capsys):
    console = Console(file=io.StringIO(), force_terminal=True, force_interactive=True)
    reporter = progress.ConsoleReporter(console)
    reporter.progress("Fitting", 0, 1)
    print("mine")
    reporter.close()
    assert capsys.readouterr().out == "mine\n"
