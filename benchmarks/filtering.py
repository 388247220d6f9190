"""Time `textblend filter` on web pages, beside datatrove and a plain loop that use fastText."""

import argparse
import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median

from benchmarks.common.cache import CachedRun
from benchmarks.common.datasets import TRAIN_FILE
from benchmarks.common.job_sets import JOBS, Rows
from benchmarks.common.measuring import Usage, hardware, run_python, use_one_core
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import MISSING, make_table, minutes, notice, percent, publish
from benchmarks.jobs import default_model
from benchmarks.peers import corpus_filters, fasttext_peer
from benchmarks.peers.job_peers import train_fasttext
from textblend.units import parse_duration

SET, THRESHOLD, N_SHARDS = "web_topic", "0.5", 4
HEADER = ("Program", "Seconds", "Pages/s", "Kept, %", "Memory, MB", "Speed-up of textblend")
MEMORY = ("Command", "Memory at a tenth of the pages, MB", "At all of them, MB")
OURS, TOP = "textblend filter", "textblend filter --keep-top 10%"

Command = Callable[[Path, Path], list[object]]  # Python's arguments, for shards and an output


def write_shards(folder: Path, texts: Sequence[str], n_pages: int) -> None:
    """Rows like FineWeb's: a page, and a few short fields."""
    folder.mkdir()
    pages = enumerate(cycle(texts))
    for index in range(N_SHARDS):
        with (folder / f"{index:05}.jsonl").open("w", encoding="utf-8") as shard:
            for number, text in islice(pages, n_pages // N_SHARDS):
                row = {"text": text, "id": f"{number:032x}", "url": f"https://example.com/{number}"}
                shard.write(json.dumps(row | {"language": "en"}, ensure_ascii=False) + "\n")


def _models(options: argparse.Namespace, train: Rows, test: Rows) -> tuple[Path, Path, str]:
    """The two models that `jobs` trains, which are trained here if they are not cached."""
    peer = CachedRun(options.work / SET / "job-fasttext")
    tuned = peer.read_or_compute(partial(train_fasttext, train, test, JOBS[SET]))
    features = "words and bigrams" if tuned["settings"]["wordNgrams"] > 1 else "single words"
    return default_model(SET, options), peer.folder / fasttext_peer.MODEL_FILE, features


def _commands(ours: Path, peer: Path, label: str, number: int) -> dict[str, Command]:
    """The fastText model knows a label by its `number`."""

    def textblend(flag: str, value: str, shards: Path, output: Path) -> list[object]:
        return [
            "-m",
            "textblend",
            "filter",
            ours,
            shards,
            "-o",
            output,
            "--keep",
            label,
            flag,
            value,
        ]

    def script(name: str, shards: Path, output: Path) -> list[object]:
        return ["-P", corpus_filters.__file__, name, peer, shards, output, number, THRESHOLD]

    return {
        OURS: partial(textblend, "--threshold", THRESHOLD),
        TOP: partial(textblend, "--keep-top", "10%"),
        "orjson and fastText loop": partial(script, "loop"),
        "datatrove's fastText filter": partial(script, "datatrove"),
    }


def _run(command: Command, shards: Path) -> tuple[Usage, int]:
    """What the command used, and how many pages it kept."""
    output, log = shards.with_name("kept"), shards.with_name("filter.log")
    usage = run_python(list(map(str, command(shards, output))), log)
    if usage.exit_code:
        raise SystemExit(f"A filter stopped with exit code {usage.exit_code}: see {log}")
    n_kept = sum(path.read_bytes().count(b"\n") for path in output.glob("*.jsonl"))
    shutil.rmtree(output)  # or the next run would resume
    return usage, n_kept


def _megabytes(usage: Usage) -> str:
    return MISSING if usage.peak_bytes is None else f"{usage.peak_bytes / 1e6:.0f}"


def table_rows(runs: dict[str, list[tuple[Usage, int]]], n_pages: int) -> list[list[str]]:
    times = {name: median(usage.seconds for usage, _ in found) for name, found in runs.items()}
    return [
        [
            *(name, f"{times[name]:.1f}", f"{n_pages / times[name]:,.0f}"),
            *(percent(n_kept / n_pages), _megabytes(usage)),
            MISSING if name in (OURS, TOP) else f"{times[name] / times[OURS]:.1f}×",
        ]
        for name, [(usage, n_kept), *_] in runs.items()
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("filtering", __doc__)
    parser.add_argument("--time-budget", type=parse_duration, default="10m", help="default: 10m")
    parser.add_argument("--pages", type=int, default=100_000, help="default: 100000")
    parser.add_argument("--rounds", type=int, default=1, help="default: 1")
    options = parser.parse_args(arguments)
    require_data([options.data / SET / TRAIN_FILE])
    train, test = JOBS[SET].read(options.data)
    ours, peer, features = _models(options, train, test)
    counts, texts = Counter(labels[0] for _, labels in train), [text for text, _ in test]
    [(label, _)] = counts.most_common(1)
    commands = _commands(ours, peer, label, sorted(counts).index(label))
    n_pages = options.pages // N_SHARDS * N_SHARDS
    folder = Path(tempfile.mkdtemp(prefix="filtering-", dir=options.work))
    write_shards(folder / "tenth", texts, n_pages // 10)
    write_shards(folder / "all", texts, n_pages)
    machines = [hardware()]
    conditions = use_one_core()  # the programs inherit it
    tenths = {name: _run(commands[name], folder / "tenth")[0] for name in (OURS, TOP)}
    runs: dict[str, list[tuple[Usage, int]]] = {name: [] for name in commands}
    for name in list(commands) * options.rounds:
        notice(f"Timing {name}")
        runs[name].append(_run(commands[name], folder / "all"))
    shutil.rmtree(folder)  # after a failure it stays, with the log
    rounds = f"median of {options.rounds}" if options.rounds > 1 else "one run"
    caption = (
        f"Each whole program, start-up included, with {conditions}; {rounds}. "
        f"It reads {n_pages:,} test pages of `{SET}`, of {mean(map(len, texts)):,.0f} characters "
        f"on average, from uncompressed JSON Lines, and writes those with a probability of "
        f"{THRESHOLD} for the commonest topic. The models are those of `jobs`: textblend's had "
        f"{minutes(options.time_budget)}, and tuning gave fastText {features}. To favour its "
        "speed, fastText gets each page as it is, without the tokenising that it was trained with."
    )
    memory = [[name, *map(_megabytes, (tenth, runs[name][0][0]))] for name, tenth in tenths.items()]
    publish(
        options,
        make_table(HEADER, table_rows(runs, n_pages), caption, machines),
        make_table(MEMORY, memory, "Peak resident memory.", machines),
    )


if __name__ == "__main__":
    main()
