from pathlib import Path

import pytest
from running import save_model


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model()
    Path("in.csv").write_text('text,label\ncard,billing\n"my\nparcel",delivery\nhello,billing\n')
