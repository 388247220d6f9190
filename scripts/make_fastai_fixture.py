"""Have fastai build, train and save a tiny language model, for the importer's tests.

    python scripts/make_fastai_fixture.py tests/lm

Run it once with fastai 1.0.61 installed and once with fastai 2. Each writes fastaiN.tgz, laid out
like wt103-fwd.tgz, and fastaiN.json, with the tokens and logits that fastai gives.
fastai 1 also needs setuptools<80.
"""

import argparse
import json
import pickle
import tarfile
import tempfile
from collections import Counter
from itertools import chain
from pathlib import Path

import fastai
import numpy as np
import spacy
import torch

TEXTS = [
    "The film wasn't GOOD, and the book isn't either.<br /><br />I cannot say why...",
    "Mr. Lee's well-known film (1999) cost $3.5m, or 10% of the U.S. budget!!!!!",
    "It was very very very very long &amp; sooooo slow: 2/10, #1 of the worst.\n",
    "The <unk> ran 1 @,@ 000 km in a so @-@ called race , at 3 @.@ 5 mph .",
    '"Don\'t," she said; "they\'re gonna win 3-0 at 5 p.m." DON\'T? McCoy dont care :)',
    "\nA back\\slash,a\ttab and\\na line &lt;b&gt; in Café Müller—it’s 20kg…",
    "ha-ha-ha-ha-ha and 1000000 of [the] “best” e.g. this.That was it#39;s end",
]


def train_with_fastai_1(folder, sizes, extra_words):
    from fastai import text

    np.int = int  # fastai 1 uses this alias, which NumPy has dropped

    class Splitter(text.SpacyTokenizer):
        def __init__(self, lang):
            self.tok = spacy.blank(lang)  # fastai passes an argument that spaCy 3 has dropped

    tokens = text.Tokenizer(Splitter, n_cpus=1).process_all([f"xxbos {t}" for t in TEXTS])
    vocabulary = text.Vocab.create([*tokens, *[extra_words] * 2], max_vocab=60_000, min_freq=2)
    ids = [vocabulary.numericalize(row) for row in tokens]
    data = text.TextLMDataBunch.from_ids(folder, vocabulary, ids, ids, bs=2, bptt=20, num_workers=0)
    config = text.awd_lstm_lm_config | sizes
    learner = text.language_model_learner(data, text.AWD_LSTM, config, pretrained=False)
    learner.fit_one_cycle(3, 0.1 if sizes["n_hid"] < 100 else 0.003)
    vocabulary.save(folder / "itos.pkl")
    return learner, tokens, ids


def train_with_fastai_2(folder, sizes, extra_words):
    from fastai.text import all as text

    tokeniser = text.Tokenizer(text.WordTokenizer())
    tokens = [list(tokeniser(t)) for t in TEXTS]
    vocabulary = text.make_vocab(Counter(chain(*tokens, extra_words * 2)), min_freq=2)
    ids = list(map(text.Numericalize(vocabulary), tokens))
    loader = text.LMDataLoader(ids, bs=2, seq_len=20)
    data = text.DataLoaders(loader, loader, path=folder)
    data.vocab = vocabulary
    config = text.awd_lstm_lm_config | sizes
    learner = text.language_model_learner(data, text.AWD_LSTM, config, pretrained=False)
    learner.fit_one_cycle(3, 0.1 if sizes["n_hid"] < 100 else 0.003)
    (folder / "itos.pkl").write_bytes(pickle.dumps(vocabulary))
    return learner, tokens, [row.tolist() for row in ids]


def anonymous(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path)
    parser.add_argument("--full-size", action="store_true", help="wt103's widths, 3,000 more words")
    arguments = parser.parse_args()
    sizes = {"emb_sz": 400, "n_hid": 1152} if arguments.full_size else {"emb_sz": 4, "n_hid": 6}
    extra_words = [f"word{n}" for n in range(3000 * arguments.full_size)]
    version = fastai.__version__[0]
    train = {"1": train_with_fastai_1, "2": train_with_fastai_2}[version]
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        learner, tokens, ids = train(folder, sizes, extra_words)
        learner.save("lstm_fwd")  # with the optimiser, as users' files are
        with tarfile.open(arguments.output / f"fastai{version}.tgz", "w:gz") as archive:
            for path in folder / "models" / "lstm_fwd.pth", folder / "itos.pkl":
                archive.add(path, f"tiny/{path.name}", filter=anonymous)
        vocabulary = pickle.loads((folder / "itos.pkl").read_bytes())
    model = learner.model.eval()
    model.reset()
    with torch.no_grad():
        logits = model(torch.tensor(ids[:1]))[0][0]
    record = {
        "versions": {module.__name__: module.__version__ for module in (fastai, spacy, torch)},
        "vocabulary": vocabulary,
        "texts": TEXTS,
        "tokens": tokens,
        "logits": logits.double().round(decimals=6).tolist(),  # after each token of the first text
    }
    (arguments.output / f"fastai{version}.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
