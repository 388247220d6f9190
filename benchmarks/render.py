"""Write RESULTS.md, and the headline tables and plot of the other pages, from the results."""

import argparse
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks.common.options import CHECKOUT
from benchmarks.common.tables import MISSING, markdown, read_results, results_file
from benchmarks.peers import PEERS
from benchmarks.timing import comparison

RESULTS_PAGE = CHECKOUT / "benchmarks" / "RESULTS.md"
SUMMARY_PAGE = CHECKOUT / "docs" / "benchmarks.md"
README = CHECKOUT / "README.md"
PLOT = CHECKOUT / "docs" / "headline.png"

TITLES = {
    "accuracy": "Accuracy",
    "jobs": "Small and messy data",
    "no_labels": "No labels",
    "out_of_scope": "Out of scope",
    "speed": "Speed",
    "columns": "Columns",
    "arm": "Instructions on Arm",
    "footprint": "Size and memory",
    "sizes": "A student of 1 MB",
    "tasks": "Multi-label and score",
    "confidence": "Confidence",
    "audit": "Wrong labels and what to label",
    "clutter": "Clutter",
    "scale": "Ten times the rows",
    "ablation": "Parts of the recipe",
    "javascript": "JavaScript",
    "export": "ONNX export",
    "server": "Server",
    "filtering": "Filtering a corpus",
    "cluster": "Ray",
    "papers.blending": "The blending paper",
    "papers.claims": "Its three claims",
    "papers.students": "Teachers and students",
    "papers.perplexity": "Perplexity",
    "papers.trees": "Induced trees",
    "papers.ordered_neurons": "ON-LSTM training step",
    "papers.ulmfit": "ULMFiT pretraining",
    "papers.toxic": "Toxic comments",
    "papers.logic": "Logical inference",
}
_INTRODUCTION = """\
# Benchmark results

Every table, with the commands and the hardware that produced it. Compare figures only within one
machine. [README.md](README.md) describes the methods and the data, and
[docs/benchmarks.md](../docs/benchmarks.md) is the summary.

`python -m benchmarks.render` writes this page from the files in [results](results).
Edit those, not this page."""

_SET_TITLES = {
    "trec6": "TREC-6",
    "ag_news": "AG News (a sample)",
    "dbpedia14": "DBpedia (a sample)",
    "imdb": "IMDB",
}
_PLOT_TITLES = {
    "trec6": "TREC-6: questions",
    "ag_news": "AG News: summaries",
    "imdb": "IMDB: reviews",
}
_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)

Row = dict[str, str]


def results_page() -> str:
    links = (f"[{title}](#{title.lower().replace(' ', '-')})" for title in TITLES.values())
    blocks = [_INTRODUCTION, " ·\n".join(links)]
    for benchmark, title in TITLES.items():
        blocks.append(f"## {title}")
        for measurement in read_results(benchmark):
            blocks.append(_indented(measurement.commands))
            blocks += [table.markdown() for table in measurement.tables]
            if measurement.caveats:
                blocks.append(f"**Caveats.** {measurement.caveats}")
            blocks.append(measurement.findings)
        if (picture := results_file(benchmark).with_suffix(".png")).exists():
            blocks.append(f"![{title}]({picture.relative_to(RESULTS_PAGE.parent).as_posix()})")
    return "\n\n".join(block.rstrip() for block in blocks if block) + "\n"


def summary_page(page: str) -> str:
    """Refill each `<!-- generated: NAME -->` block of the page, and keep the prose around them."""

    def refill(block: re.Match[str]) -> str:
        if (benchmark := block[2]) == "headline":
            return f"{block[1]}\n{_markdown(_headline())}\n\n{block[3]}"
        table, measurements = _markdown(_SUMMARIES[benchmark]()), read_results(benchmark)
        named = {each.hardware for found in measurements for each in found.tables}
        machines = sorted({part for hardware in named for part in hardware.split("; ")})
        commands = _indented([command for found in measurements for command in found.commands])
        return f"{block[1]}\n{table}\n\nOn {'; '.join(machines)}:\n\n{commands}\n\n{block[3]}"

    return _GENERATED.sub(refill, page)


def _markdown(rows: Iterable[Row]) -> str:
    rows = list(rows)
    return markdown(list(rows[0]), [list(row.values()) for row in rows])


def _indented(commands: Sequence[str]) -> str:
    return "\n".join(f"    {command}" for command in commands)


def _rows(benchmark: str, *columns: str) -> list[Row]:
    """These columns, from each of the benchmark's recorded tables that has them all."""
    return [
        {column: row[table.header.index(column)] for column in columns}
        for measurement in read_results(benchmark)
        for table in measurement.tables
        if set(columns) <= set(table.header)
        for row in table.rows
    ]


def _accuracy() -> Iterator[Row]:
    """Each set's last recorded run. A peer that was not trained again keeps its last figure."""
    peers = [peer.title for peer in PEERS.values()]
    latest: dict[str, Row] = {}
    for row in _rows("accuracy", "Set", "Budget", "textblend", *peers, "Teacher†", "Blended†"):
        if row["textblend"] != MISSING:
            earlier = latest.get(row["Set"], row)
            latest[row["Set"]] = row | {p: earlier[p] for p in peers if row[p] == MISSING}
    for row in latest.values():
        row["textblend"] = row["textblend"].split()[0]  # the mean, without each seed
        teacher, student = row.pop("Teacher†"), row.pop("Blended†")
        yield row | {"Validation: student / teacher": f"{student} / {teacher}"}


def _timed() -> dict[str, dict[str, Row]]:
    """Each set's row for each library. textblend's first has the kernel that `load` chooses."""
    sets: dict[str, dict[str, Row]] = {}
    for row in _rows("speed", *comparison.HEADER):
        sets.setdefault(row["Set"], {}).setdefault(row["Contender"].split()[0], row)
    return sets


def _both_ways(row: Row, unit: str) -> str:
    return f"{row[f'Batched, {unit}']} / {row[f'One a call, {unit}']}"


def _speed() -> Iterator[Row]:
    scored = "textblend", "fastText", "model2vec"
    for name, rows in _timed().items():
        yield {
            "Set": name,
            **{library: _both_ways(row, "µs") for library, row in rows.items()},
            "Speed-up": _both_ways(rows["textblend"], "speed-up"),
            f"Accuracy: {' / '.join(scored)}": " / ".join(rows[n]["Accuracy, %"] for n in scored),
        }


def _headline() -> Iterator[Row]:
    timed = _timed()
    for row in _accuracy():
        peers = [row[peer.title] for peer in PEERS.values() if row[peer.title] != MISSING]
        ours = timed.get(row["Set"], {}).get("textblend")
        yield {
            "Dataset": _SET_TITLES[row["Set"]],
            "Accuracy, %": row["textblend"],
            "fastText": row["fastText"],
            "Best peer": max(peers, key=float, default=MISSING),
            "µs per text": _both_ways(ours, "µs") if ours else MISSING,
            "Speed-up": _both_ways(ours, "speed-up") if ours else MISSING,
        }


def _tasks() -> Iterator[Row]:
    for measurement in read_results("tasks"):
        for table in measurement.tables:
            (set_name, *metrics), (*_, ours, peer) = table.header, table.rows
            for column, metric in enumerate(metrics, start=1):
                yield {
                    "Set": set_name,
                    "Metric": metric,
                    "textblend": ours[column],
                    "Linear model on TF-IDF": peer[column],
                }


_SUMMARIES: dict[str, Callable[[], Iterable[Row]]] = {
    "accuracy": _accuracy,
    "jobs": lambda: _rows(
        "jobs",
        "Set",
        "Rows",
        "textblend",
        "In 30 s",
        "fastText",
        "TF-IDF + linear",
        "Frozen + linear",
    ),
    "no_labels": lambda: _rows("no_labels", "Set", "Starting from", "Test accuracy"),
    "out_of_scope": lambda: _rows("out_of_scope", "Set", "AUROC", "Without the scope term"),
    "tasks": _tasks,
    "speed": _speed,
    "footprint": lambda: _rows(
        "footprint",
        *("Set", "Budget", "File, MB", "Import and load, s", "Predicting, MB", "Training, GB"),
    ),
    "sizes": lambda: _rows("sizes", "Set", "Student", "Test", "File, MB"),
    "server": lambda: _rows(
        "server", "Server", "Texts a request", "Requests/s", "p99, ms", "Memory, MB"
    ),
}


def plot_points(set_name: str) -> dict[str, tuple[float, float]]:
    """Each library's batched microseconds per text, and the accuracy of the timed model."""
    rows = _timed()[set_name].items()
    return {name: (float(row["Batched, µs"]), float(row["Accuracy, %"])) for name, row in rows}


def draw_plot(path: Path) -> None:
    from matplotlib.figure import Figure

    beside = {"xytext": (8, 0), "va": "center"}
    above = {"xytext": (0, 8), "ha": "center"}
    below = {"xytext": (0, -8), "ha": "center", "va": "top"}
    figure = Figure(figsize=(9, 2.8), dpi=120, layout="constrained")
    for axes, (set_name, title) in zip(figure.subplots(1, 3), _PLOT_TITLES.items(), strict=True):
        points = plot_points(set_name)
        for name, point in points.items():
            colour = "#c2410c" if name == "textblend" else "#475569"
            axes.plot(*point, "o", color=colour, markersize=8)
            # The two fastTexts share a model, and so a height.
            place = {"textblend": beside, "fasttext-new": below}.get(name, above)
            axes.annotate(name, point, color=colour, textcoords="offset points", **place)
        axes.margins(y=0.25)
        slowest = max(time for time, _ in points.values())
        axes.set(title=title, xlabel="µs per text", xlim=(0, 1.25 * slowest))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Test accuracy, %")
    figure.savefig(path)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.render", description=__doc__)
    parser.parse_args(arguments)
    RESULTS_PAGE.write_text(results_page(), encoding="utf-8")
    README.write_text(summary_page(README.read_text(encoding="utf-8")), encoding="utf-8")
    old = SUMMARY_PAGE.read_text(encoding="utf-8")
    if (new := summary_page(old)) != old:  # a redrawn plot's bytes differ between machines
        SUMMARY_PAGE.write_text(new, encoding="utf-8")
        draw_plot(PLOT)


if __name__ == "__main__":
    main()
