"""What some files hold, for `textblend inspect`. A row takes a few dozen bytes of memory."""

from array import array
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from textblend.data.duplicates import Digests
from textblend.data.examples import Target, shares
from textblend.data.formats.files import can_read_again
from textblend.data.options import ReadOptions
from textblend.data.reader import stream_labelled, stream_texts
from textblend.data.reading import Reading
from textblend.data.schema.columns import OneColumnError
from textblend.data.schema.spellings import Spellings
from textblend.data.schema.targets import settle_spellings
from textblend.data.sources import Paths, inputs
from textblend.data.spool import Spool, open_spool
from textblend.errors import DataError
from textblend.text.near_copies import duplicate_key

N_EXAMPLES = 5
_EXCERPT_CHARACTERS = 80
_BATCH_ROWS = 4096

Row = tuple[str, Any]  # a text and its target, which is None in a file with no labels


def summarise(paths: Paths, options: ReadOptions) -> tuple[Reading, dict[str, Any]]:
    """Read the files once, and describe them in a form that is ready for JSON."""
    reading, rows, label_problem = _open(paths, options)
    tally = _Targets(reading, options)
    digests, lengths = Digests(), array("I")
    # Which spellings are one label, and so which texts conflict, is known only at the end, and a
    # pipe cannot be read again. Until then a text's hash stands in for it.
    with open_spool() as excerpts:
        batch = []
        for text, target in rows:
            tally.add(target)
            lengths.append(len(text))
            batch.append((text[: _EXCERPT_CHARACTERS + 1], target, hash(duplicate_key(text))))
            if len(batch) == _BATCH_ROWS:
                excerpts.append(batch)
                batch = []
        excerpts.append(batch)
        labels = tally.finish()
        for _, target, hashed in chain.from_iterable(excerpts):
            digests.add(str(hashed), tally.key(target))
        repeats = digests.repeats(N_EXAMPLES)
        found = _find(excerpts, set(chain.from_iterable(repeats.examples)))
    return reading, {
        "rows": len(lengths),
        "skipped": reading.n_skipped,
        "labels": labels,
        "format": reading.format,
        "columns": list(reading.columns),
        "text_columns": list(reading.text_columns),
        "label_columns": list(reading.label_columns),
        "weight_column": reading.weight_column,
        "task": None if label_problem else reading.task,
        "soft": reading.soft,
        "label_problem": label_problem,
        "rows_without_labels": tally.n_without_labels(),
        "scores": _spread(tally.scores),
        "skip_reasons": {
            reason: {"rows": skipped.count, "first": list(map(str, skipped.first_places))}
            for reason, skipped in reading.skipped.items()
        },
        "merged": reading.merged,
        "lengths": _spread(lengths),
        "duplicates": repeats.n_duplicates,
        "conflicts": {
            "texts": repeats.n_conflicting_texts,
            "rows": repeats.n_conflicting_rows,
            "examples": [
                {
                    "text": _excerpt(found[example[0]][0]),
                    "labels": [tally.settled(found[row][1]) for row in example],
                }
                for example in repeats.examples
            ],
        },
    }


def _open(paths: Paths, options: ReadOptions) -> tuple[Reading, Iterator[Row], str | None]:
    """The labelled rows or, failing that, the texts alone and the reason."""
    try:
        # A stream cannot tell the commonest spelling, so `_Targets` does the merging.
        how = replace(options, merge_labels=False, mix_splits=True)
        reading, examples = stream_labelled(paths, how)
        first = next(examples)
        return reading, (example[:2] for example in chain([first], examples)), None
    except DataError as error:
        names_labels = options.label_columns or options.weight_column or options.task
        if names_labels or options.soft or not all(map(can_read_again, inputs(paths))):
            raise
        try:
            reading, texts = stream_texts(paths, options)
            rows = ((text, None) for text, _ in texts if text is not None)
            return reading, chain([next(rows)], rows), str(error)
        except DataError as text_error:
            raise (text_error if isinstance(error, OneColumnError) else error) from None
        except StopIteration:
            raise error from None


class _Targets:
    """Counts labels and gathers scores."""

    def __init__(self, reading: Reading, options: ReadOptions) -> None:
        self._reading = reading
        merge = options.merge_labels and not reading.label_names
        self._spellings = Spellings((), merge=merge, where=reading.source)
        # Rows by their spellings, which become labels only once all are counted.
        self._certain: Counter[tuple[str, ...]] = Counter()
        # The task can still change, so probabilities are counted as either one would need.
        self._probable: dict[str, Counter[str]] = {"single": Counter(), "multi": Counter()}
        self._n_without_labels = 0
        self.scores = array("d")

    def add(self, target: Any) -> None:
        if isinstance(target, float):
            self.scores.append(target)
        elif isinstance(target, Mapping):
            likely = [label for label, share in target.items() if share >= 0.5]
            self._probable["single"][max(target, key=target.__getitem__)] += 1
            self._probable["multi"].update(likely)
            self._n_without_labels += not likely
        elif target is not None:
            labels = tuple(self._spellings.label(str(label)) for label in shares(target))
            self._certain[labels] += 1
            self._n_without_labels += not labels

    def key(self, target: Any) -> str:
        """After `finish`, a key that the target shares only with those equal to it."""
        if isinstance(target, str | tuple):
            return repr(sorted({self._spellings.labels[str(label)] for label in shares(target)}))
        return repr(target + 0.0 if isinstance(target, float) else target)  # -0.0 becomes 0.0

    def finish(self) -> dict[str, int]:
        """The rows with each label, commonest first, under the spellings that training takes."""
        if self._reading.task == "score":
            return {}
        settle_spellings(self._spellings, self._reading)
        counts = Counter(dict.fromkeys(self._reading.label_names, 0))
        for spellings, n_rows in self._certain.items():
            counts.update(dict.fromkeys(map(self._spellings.labels.__getitem__, spellings), n_rows))
        counts.update(self._probable[self._reading.task])
        return dict(counts.most_common())

    def n_without_labels(self) -> int | None:
        return self._n_without_labels if self._reading.task == "multi" else None

    def settled(self, target: Target) -> Any:
        if isinstance(target, float | Mapping):
            return target
        labels = list(dict.fromkeys(self._spellings.labels[str(x)] for x in shares(target)))
        return labels if self._reading.task == "multi" else labels[0]


def _find(batches: Spool, rows: set[int]) -> dict[int, Row]:
    every = enumerate(islice(chain.from_iterable(batches), max(rows, default=0) + 1))
    return {number: row[:2] for number, row in every if number in rows}


def _excerpt(text: str) -> str:
    return text[: _EXCERPT_CHARACTERS - 1] + "…" if len(text) > _EXCERPT_CHARACTERS else text


def _spread(values: "array[Any]") -> dict[str, float] | None:
    """Each figure is a value that occurs."""
    if not values:
        return None
    figures = np.percentile(values, [0, 50, 95, 100], method="inverted_cdf").tolist()
    return dict(zip(("min", "median", "p95", "max"), figures, strict=True))
