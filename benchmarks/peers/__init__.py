"""The classifiers that textblend is compared with.

Each trains on the training rows, chooses its settings on the validation rows and sees the test
rows once. Their libraries are imported on use, so printing a table needs none of them.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from benchmarks.common.cache import Result, peer_run
from benchmarks.common.datasets import Splits, read_splits
from benchmarks.common.measuring import hardware
from benchmarks.common.tables import notice
from benchmarks.peers import fasttext_peer, linear, model2vec_peer


@dataclass(frozen=True)
class Peer:
    title: str
    train: Callable[[Splits, Path], Result]


PEERS = {
    "fasttext": Peer("fastText", fasttext_peer.train),
    "tfidf-svm": Peer("TF-IDF + SVM", linear.train_tfidf_svm),
    "nb-logistic": Peer("NB n-grams", linear.train_nb_logistic),
    "model2vec": Peer("model2vec", model2vec_peer.train),
}


def train_peers(data: Path, work: Path, set_name: str, names: Iterable[str] = PEERS) -> None:
    """Train and score each of these peers that has no cached result for this dataset."""
    splits = cache(lambda: read_splits(data / set_name))

    def compute(peer: Peer, folder: Path) -> Result:
        notice(f"{set_name}: training {peer.title}")
        start = time.perf_counter()
        result = peer.train(splits(), folder)
        return {**result, "seconds": time.perf_counter() - start, "hardware": hardware()}

    for name in names:
        peer_run(work, set_name, name).read_or_compute(partial(compute, PEERS[name]))
