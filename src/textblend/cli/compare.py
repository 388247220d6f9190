"""textblend compare"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Table

from textblend.cli.shared import options
from textblend.cli.shared.jobs import require_train_extra
from textblend.cli.shared.options import Device, option
from textblend.cli.shared.output import notice, notices, print_json, stage_bars, stdout
from textblend.compare.lineup import line_up
from textblend.config_files import resolve_settings
from textblend.data.options import ReadOptions
from textblend.data.output_paths import check_output, refuse_standard_output
from textblend.data.reader import read_labelled, unlabelled_texts, validation_rows
from textblend.data.sources import expand
from textblend.errors import ConfigError
from textblend.tasks import HEADLINES
from textblend.units import counted, show_size


def compare(
    data: Annotated[list[str], typer.Argument(metavar="DATA", help="Texts and their labels.")],
    test: Annotated[list[str], option("--test", "FILE", "Labelled rows to score each model on.")],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FOLDER", help="For the models, results and plot."),
    ] = Path("comparison"),
    models: Annotated[
        list[str] | None,
        option("--models", "A,B", "Architectures to train. Default: the paper's, and cnn."),
    ] = None,
    teachers: Annotated[
        list[str] | None,
        option(
            "--teachers",
            "A,B",
            "Architectures or a language model, to average with the CNN and blend into it, "
            "or none. Default: lstm,awd-lstm, or none with --models.",
        ),
    ] = None,
    recipe: options.Recipe = None,
    preset: options.Preset = None,
    vectors: options.Vectors = None,
    valid: options.Valid = None,
    unlabelled: options.Unlabelled = None,
    time_budget: Annotated[
        str | None, option("--time-budget", "TIME", "For each model. Default: 2m.")
    ] = None,
    config: Annotated[Path | None, option("--config", "FILE", "Settings in TOML or JSON.")] = None,
    assignments: options.Assignments = None,
    seed: options.Seed = None,
    device: Device = None,
    as_json: options.AsJson = False,
    task: options.TaskName = None,
    soft: options.Soft = False,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    weight_column: options.WeightColumn = None,
    no_header: options.NoHeader = False,
    keep_spellings: options.KeepSpellings = False,
    encoding: options.Encoding = ReadOptions.encoding,
    format: options.Format = None,
) -> None:
    """Train several models on the same data, and compare their accuracy, speed and size."""
    flags = {"recipe": recipe, "preset": preset, "vectors": vectors}
    flags |= {"time_budget": time_budget, "device": device}
    given = options.given_settings(assignments, {**flags, "seed": seed})
    settings = resolve_settings(config, given, notices, {"time_budget": "2m"})
    lineup = line_up(settings, _names(models), _names(teachers))
    sources = {"data": data, "test": test, "validation": valid, "unlabelled": unlabelled}
    inputs = {role: expand(paths) for role, paths in sources.items() if paths}
    require_train_extra()

    how = ReadOptions.from_arguments(
        format=format,
        encoding=encoding,
        text_column=text_column,
        label_column=label_column,
        weight_column=weight_column,
        task=task,
        soft=soft,
        no_header=no_header,
        keep_label_spellings=keep_spellings,
    )
    reading, examples = read_labelled(data, how)
    reading.report(notices)
    test_rows = validation_rows(test, how, examples, notices)
    held_out = validation_rows(valid, how, examples, notices) if valid else None
    extra = unlabelled_texts(unlabelled, how, notices) if unlabelled else []

    from textblend.compare.comparison import Comparison
    from textblend.compare.results import PLOT_FILE, RESULTS_FILE, write_results

    comparison = Comparison(lineup, examples, test_rows, output, valid=held_out, unlabelled=extra)
    _make_folder(output, inputs)
    for name in (RESULTS_FILE, PLOT_FILE):
        check_output(output / name, {**inputs, "config": config})
    for caveat in comparison.caveats():
        notice(caveat)
    try:
        for number, entry in enumerate(lineup.entries, start=1):
            notice(f"Model {number} of {len(lineup.entries)}: {entry.title}")
            with stage_bars() as reporter:
                comparison.run(entry, reporter)
        with stage_bars() as reporter:
            report = write_results(lineup, test_rows, output, reporter)
    except KeyboardInterrupt:
        notice(f"Stopped. The same command will resume from {output}.")
        raise
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    notice(f"Wrote the models, {RESULTS_FILE} and {PLOT_FILE} to {output}.")


def _names(lists: list[str] | None) -> list[str] | None:
    return lists and [name.strip() for name in ",".join(lists).strip(", ").split(",")]


def _make_folder(output: Path, inputs: Mapping[str, Sequence[Any]]) -> None:
    refuse_standard_output(output)
    if output.exists() and not output.is_dir():
        raise ConfigError(f"{output} is a file. Give -o a folder.")
    for role, paths in inputs.items():
        if any(output.resolve().is_relative_to(Path(path).resolve()) for path in paths):
            raise ConfigError(f"The output is in the {role} folder. Write it somewhere else.")
    output.mkdir(parents=True, exist_ok=True)


def _print_report(report: Mapping[str, Any]) -> None:
    from textblend.compare.timing import PYTORCH

    (title, spec), rows = HEADLINES[report["metric"]], report["models"]
    scores = _table(f"Test {title}", "95% interval", "Validation")
    times = _table(f"Time ÷ {report['reference']}", "µs per text", "Size")
    for row in rows:
        (low, high), weight = row["interval"], row["teacher_weight"]
        if row["runtime"] == PYTORCH:
            scores.add_row(
                row["title"] + ("" if weight is None else f" (γ {weight:.2g})"),
                format(row["test"], spec),
                f"{low:{spec}} to {high:{spec}}",
                format(row["validation"], spec),
            )
        times.add_row(
            row["title"] + (" *" if row["pareto"] else ""),
            f"{row['relative_time']:,.{2 if row['relative_time'] >= 0.1 else 3}f}",
            f"{row['microseconds']:,.{0 if row['microseconds'] >= 100 else 1}f}",
            show_size(row["bytes"]),
            style="bold" if row["pareto"] else None,
        )
    stdout.print(scores)
    stdout.print(f"On {counted(report['n_test'], 'test row')}.\n")
    stdout.print(times)
    stdout.print(
        f"On {counted(report['n_timed'], 'text')} and one CPU thread, "
        "under PyTorch unless marked (tables).\n* No other row is both faster and better."
    )


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("Model", overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", overflow="fold")
    return table
