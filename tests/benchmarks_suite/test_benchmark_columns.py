import pytest
from tiny_models import WORDS, table

from benchmarks import columns


@pytest.mark.parametrize("kind", columns.COLUMNS)
def test_the_list_is_charged_for_its_conversion(kind, monkeypatch):
    model = table()

    def seconds(functions, n_rounds):
        labels = model.predict(WORDS)
        assert [function() for function in functions] == [labels, WORDS, labels]
        return [each * 1e-6 * len(WORDS) for each in (3, 0.5, 2)]

    monkeypatch.setattr(columns, "median_seconds", seconds)
    assert columns.column_row(model, kind, WORDS, 1) == [kind, "3.00", "0.50", "2.00", "1.50×"]
