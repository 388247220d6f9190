"""An export's tokeniser gives the model's ids for every character, in Rust and in JavaScript."""

import json
import subprocess

import pytest
from exporting import VOCABULARY, students
from npm_packages import installed_file
from tokenizers import Tokenizer

from textblend.integrations.onnx.export import export_model
from textblend.text.tokeniser import FORMAT_1_RULES, Tokeniser

ENCODE = """
import { readFileSync } from "node:fs";
const [library, spec, texts] = JSON.parse(readFileSync(0, "utf8"));
const tokenizer = new (await import(library)).Tokenizer(spec, {});
console.log(JSON.stringify(texts.map((text) => tokenizer.encode(text).ids)));
"""
# Recent characters that JavaScript would fold or reorder, and one of private use.
KNOWN = ["㋿", "\U0001fbf1", "##\U0001fbf1", "\u1df8", "##\u1df8", "\U000f0000"]
CODES = [*range(0xD800), *range(0xE000, 0x20000), *range(0xF0000, 0xF0010)]
TEXTS = [
    "a㋿a a\U0001fbf1a a\u1df8\u0323",
    *("a".join(map(chr, CODES[start : start + 200])) for start in range(0, len(CODES), 200)),
    *students.cluttered_texts(1000),
]


def in_rust(spec):
    tokeniser = Tokenizer.from_str(spec)
    return [tokeniser.encode(text).ids for text in TEXTS]


def in_javascript(spec):
    library = installed_file("@huggingface/tokenizers/dist/tokenizers.min.mjs")
    given = json.dumps([library.as_uri(), json.loads(spec), TEXTS]).encode()
    command = ["node", "--input-type=module", "--eval", ENCODE]
    return json.loads(subprocess.run(command, input=given, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("encode", [in_rust, in_javascript])
@pytest.mark.parametrize("rules", [FORMAT_1_RULES, students.SKIPPING], ids=["format 1", "format 2"])
def test_every_character_gets_the_models_ids(encode, rules, tmp_path):
    vocabulary = [*VOCABULARY, *(piece for piece in KNOWN if piece not in VOCABULARY)]
    weights = students.random_weights(n_tokens=len(vocabulary))
    export_model(students.make_model(weights, vocabulary=vocabulary, rules=rules), tmp_path)
    found = encode((tmp_path / "tokenizer.json").read_text(encoding="utf-8"))
    expected = map(Tokeniser(vocabulary, rules).encode, TEXTS)
    assert [n for n, (a, b) in enumerate(zip(found, expected, strict=True)) if a != b] == []
