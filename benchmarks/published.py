"""The figures of Pahwa (2018), "Model Blending for Text Classification", by our models' names."""

LETTERS = {"kim-cnn": "a-CNN", "vdcnn": "b-CNN", "char-cnn": "c-CNN"}

_COLUMNS = ("imdb", "trec6", "ag_news", "dbpedia14", "time")
_ROWS = {  # its AWD-LSTM was trained by ULMFiT
    "fasttext": (85.22, 88.2, 92.6, 98.5, 1.1),
    "lstm": (82.77, 90.2, 82.77, None, 5.55),
    "bilstm": (84.11, 93.0, 93.0, 99.12, 5.64),
    "ulmfit": (95.4, 96.4, 95.0, 99.2, 15.5),
    "kim-cnn": (88.22, 92.0, 91.6, 98.6, 1.0),
    "vdcnn": (None, 93.0, 91.3, 98.4, 4.3),
    "char-cnn": (None, 93.2, 87.2, 98.3, None),
    "ensemble-lstm": (88.63, 93.15, 92.0, 99.0, 6.2),
    "ensemble-ulmfit": (95.4, 96.7, 95.0, 99.23, 16.7),
    "blended-lstm": (87.23, 91.08, 92.3, 99.14, 1.0),
    "blended-ulmfit": (93.2, 92.34, 92.5, 99.1, 1.0),
}


def published(name: str, column: str) -> float | None:
    """A set's test accuracy in %, or for "time", inference time on IMDB relative to a-CNN."""
    return _ROWS[name][_COLUMNS.index(column)] if name in _ROWS else None
