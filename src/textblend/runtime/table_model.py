"""A student that predicts from lookup tables."""

from typing import Any

from textblend.runtime.container import Metadata, Tensors
from textblend.runtime.kernels import choose_kernel, make_predictor
from textblend.runtime.model import Model
from textblend.runtime.student import Student
from textblend.runtime.tables import build_tables


class TableModel(Model):
    def __init__(self, metadata: Metadata, tensors: Tensors, *, kernel: str | None = None) -> None:
        super().__init__(metadata, tensors, kernel=kernel)
        settings = metadata.get("student")
        self._student = Student.from_file(settings, self._tensors, n_labels=self._n_labels)
        self._kernel = choose_kernel(kernel)
        tables = build_tables(self._student)
        self._predictor = make_predictor(self._student.tokeniser, tables, self._task, self._kernel)

    def _sizes(self) -> tuple[int, dict[str, Any]]:
        student = self._student
        return len(student.embeddings), {
            "embedding_size": student.embeddings.shape[1],
            "widths": student.widths,
            "n_filters": [len(group) for group in student.filters],
            "ngram_orders": list(student.ngram_orders),
            "ngram_bits": student.ngram_bits,
            "ngram_dim": len(student.ngram_scales),
        }
