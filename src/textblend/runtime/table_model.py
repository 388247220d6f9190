"""The default kind of model: a quantised CNN that predicts from lookup tables, without torch."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from textblend.errors import ConfigError
from textblend.runtime.container import Float32
from textblend.runtime.explanation import Explanation, attribute, group_phrases, read_words
from textblend.runtime.kernels import OpenStudent, add_predict_shortcut, choose_kernel
from textblend.runtime.model import Label, Model
from textblend.runtime.model_file import ModelFile
from textblend.runtime.student import Student
from textblend.runtime.tables import Tables
from textblend.text.booleans import spelt_as
from textblend.text.tokeniser import CONTINUATION, UNK_ID


class TableModel(Model):
    """A `cnn` or a `kim-cnn`. These are also the models that can explain a prediction."""

    def __init__(
        self, file: ModelFile, *, kernel: str | None = None, data: bytes | None = None
    ) -> None:
        super().__init__(file, kernel=kernel)
        self._kernel = choose_kernel(kernel)
        self._weights = OpenStudent(file, self._kernel, data)
        self._predictor = self._weights.predictor()
        self._make_decider()

    @property
    def student(self) -> Student:
        return self._weights.student

    @property
    def tables(self) -> Tables:
        """The tables in NumPy. A C kernel has its own, so these are built on first use."""
        return self._weights.tables

    @property
    def words(self) -> list[str]:
        """The entries of its vocabulary that can start a word."""
        pieces = self.student.tokeniser.vocabulary[UNK_ID + 1 :]
        return [piece for piece in pieces if not piece.startswith(CONTINUATION)]

    def logits(self, texts: Sequence[str]) -> Float32:
        """(n_texts, n_labels), before the activation and the scope term."""
        out = np.empty((len(texts), self._n_labels), np.float32)
        self._weights.predictor(gives_logits=True).fill([*texts], out)
        return out

    def explain(self, text: str, label: Label | None = None) -> Explanation:
        words = read_words(self.student.tokeniser, text)
        column = int(self._predictor.one(text).argmax()) if label is None else self._column(label)
        ids = [token for word in words for token in word.ids]
        base, shares = attribute(self.tables, ids, column, is_centred=self._task.is_exclusive)
        return Explanation(self._labels[column], base, group_phrases(text, words, shares.tolist()))

    def with_file(self, file: ModelFile) -> Self:
        model = super().with_file(file)
        model._make_decider()
        return model

    def _make_decider(self) -> None:
        if hasattr(self._predictor, "decider"):  # only the C core's has
            thresholds = np.full(self._n_labels, self._min_probability)
            self._decider = self._predictor.decider(tuple(self._labels), thresholds)

    def _column(self, label: Label) -> int:
        names = list(map(str, self._labels))
        if (wanted := spelt_as(label, names)) not in names:
            some = ", ".join(repr(name[:60]) for name in names[:20])
            some += " and more" if len(names) > 20 else ""
            raise ConfigError(f"The model has no label {label!r:.60}. It has {some}.")
        return names.index(wanted)

    def _sizes(self) -> tuple[int, dict[str, Any]]:
        student = self.student
        return len(student.embeddings), {
            "embedding_size": student.embeddings.shape[1],
            "widths": student.widths,
            "n_filters": [len(group) for group in student.filters],
            "token_table": student.token_table is not None,
            "ngram_orders": list(student.ngram_orders),
            "ngram_bits": student.ngram_bits,
            "ngram_dim": student.ngram_dim,
            "sparse_entries": [size for size in student.sparse_entries if size],
            "damps_repeats": student.damps_repeats,
            "scope_term": student.scope is not None,
        }


add_predict_shortcut(TableModel)
