import subprocess
import sys

import pytest
from adapter_kit import cue_model

import textblend

PREDICTING = """
import sys
from textblend import *
import textblend
assert "textblend.fasttext" not in sys.modules
print(*textblend.fasttext.load_model(sys.argv[1]).predict("card")[0])
print(*{"torch", "sklearn", "scipy", "huggingface_hub", "datatrove"} & set(sys.modules))
"""


def test_predicting_imports_no_extra(tmp_path):
    cue_model().save(tmp_path / "m.tblend")
    command = [sys.executable, "-c", PREDICTING, tmp_path / "m.tblend"]
    assert subprocess.check_output(command, text=True).split() == ["__label__billing"]


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    (tmp_path / "rows").write_text("__label__a one\n__label__b two\n")
    for name in "sklearn", "torch", "datatrove":
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "textblend.datatrove", raising=False)
    with pytest.raises(textblend.TextBlendError, match=r"needs sklearn.*\[train\]"):
        textblend.TextBlendClassifier()
    with pytest.raises(textblend.TextBlendError, match=r"needs torch.*\[train\]"):
        textblend.fasttext.train_supervised(tmp_path / "rows")
    with pytest.raises(ImportError, match="pip install datatrove"):
        __import__("textblend.datatrove")
    assert not hasattr(textblend, "TextblendClassifier")
