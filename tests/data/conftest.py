import pytest

from textblend.data.options import ReadOptions
from textblend.data.reader import read_labelled, stream_texts


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    """The reading of a labelled file with this content, and its (text, target) pairs."""

    def read(content, name="data.csv", **options):
        paths = content if isinstance(content, list) else [write(content, name)]
        reading, examples = read_labelled(paths, ReadOptions(**options))
        return reading, list(zip(examples.texts, examples.targets, strict=True))

    return read


@pytest.fixture
def texts(write):
    def texts(content, name="data.csv", **options):
        return [text for text, _ in stream_texts([write(content, name)], ReadOptions(**options))[1]]

    return texts
