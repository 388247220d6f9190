"""textblend's time for a text beside its peers', with the accuracy of the same model files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import textblend
from benchmarks.common.tables import Table, make_table, notice, percent
from benchmarks.timing.calls import (
    BATCH_SIZE,
    Call,
    both_ways,
    fasttext_calls,
    fasttext_new_calls,
    model2vec_calls,
    seconds_per_text,
)
from benchmarks.timing.sets import N_TEXTS, TimedSet, budgets
from textblend.runtime.kernels import available_kernels

N_ROUNDS = 7
PEERS = {  # the run that has each one's model, and its calls
    "fastText": ("fasttext", fasttext_calls),
    "fasttext-new": ("fasttext", fasttext_new_calls),
    "model2vec": ("model2vec", model2vec_calls),
}
OURS = "textblend"
HEADER = (
    *("Set", "Contender", "Accuracy, %", "Batched, µs", "Batched, speed-up"),
    *("One a call, µs", "One a call, speed-up"),
)


@dataclass(frozen=True)
class Contender:
    title: str
    accuracy: float
    calls: list[Call]


def contenders(timed: TimedSet) -> Iterator[Contender]:
    """textblend comes first, with the kernel that `load` chooses, and then its slower kernels."""
    chosen, *slower = reversed(available_kernels()[1:])
    model = textblend.load(timed.student, kernel=chosen)
    accuracy = timed.accuracy(model)
    yield Contender(f"{OURS} {chosen}", accuracy, both_ways(model.predict, timed.texts))
    title = f"{OURS} {chosen}, `predict_proba`"
    yield Contender(title, accuracy, both_ways(model.predict_proba, timed.texts))
    for kernel in slower:
        model = textblend.load(timed.student, kernel=kernel)
        calls = both_ways(model.predict, timed.texts)
        yield Contender(f"{OURS} {kernel}", timed.accuracy(model), calls)
    for title, (run, make_calls) in PEERS.items():
        calls = list(make_calls(timed.peer(run).folder, timed.texts, timed.job.task == "multi"))
        yield Contender(title, timed.peer_accuracy(run), calls)


def table_rows(field: Sequence[Contender], seconds: Mapping[Call, float]) -> Iterator[list[str]]:
    """Give each contender its best time. For batches, a loop of single calls also counts."""

    def best(contender: Contender, batched: bool) -> float:
        return min(seconds[call] for call in contender.calls if batched or not call.batch_size)

    for contender in field:
        row = [contender.title, percent(contender.accuracy)]
        for batched in (True, False):
            own = best(contender, batched)
            fastest = min(best(peer, batched) for peer in field if peer.title in PEERS)
            row += [f"{1e6 * own:.2f}", f"{fastest / own:.1f}×"]
        yield row


def _rows(timed: TimedSet) -> list[list[str]]:
    notice(f"{timed.name}: timing the libraries")
    field = list(contenders(timed))
    calls = [call for contender in field for call in contender.calls]
    seconds = dict(zip(calls, seconds_per_text(calls, N_ROUNDS), strict=True))
    return [[timed.name, *row] for row in table_rows(field, seconds)]


def comparison_table(sets: Sequence[TimedSet], conditions: str) -> Table:
    return make_table(
        HEADER,
        [row for timed in sets for row in _rows(timed)],
        f"Microseconds a text, median of {N_ROUNDS} rounds of {N_TEXTS:,} test texts, in batches "
        f"of {BATCH_SIZE:,} or one a call. Speed-up is over the fastest of the three peers. "
        "textblend's call is `predict` unless another is named, and its models had a budget of "
        f"{budgets(sets)}. Accuracy is that of the timed files on the whole test split; for "
        "`cooking` it is precision at 1. model2vec has an English vocabulary on every set, which "
        "costs it accuracy in other languages.",
        [conditions],
    )
