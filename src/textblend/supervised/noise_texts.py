"""Random strings with neutral targets, so that a model is not confident on gibberish."""

import random
import string
from collections.abc import Sequence

_SHARE = 0.02
_FEW_ROWS, _SHARE_OF_FEW = 500, 0.2  # small data needs a larger share to see enough of it
_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 500, 200
_LONG_SHARE, _SHORT_WORDS, _LONG_WORDS = 0.1, 5, 40
_UNKNOWN = "\ue000"  # a private-use character, which stands for any script that the data lacks


def noise_texts(n_real_texts: int, examples: Sequence[str], rng: random.Random) -> list[str]:
    """Empty texts and strings of random characters, some in the script of the `examples`."""
    own = "".join(text[:_SAMPLE_CHARACTERS] for text in examples[:_SAMPLE_TEXTS])
    alphabets = {
        string.ascii_lowercase: 4.0,
        string.digits: 1.0,
        string.hexdigits + "-": 1.0,
        string.punctuation: 1.0,
        ".,!?": 1.0,
        _UNKNOWN: 0.5,
        "".join(filter(str.isalpha, own)) or _UNKNOWN: 2.0,
    }
    n_texts = max(_SHARE * n_real_texts, _SHARE_OF_FEW * min(n_real_texts, _FEW_ROWS))
    return [_text(alphabets, rng) for _ in range(int(n_texts) + 1)]


def _text(alphabets: dict[str, float], rng: random.Random) -> str:
    n_words = rng.randint(0, _LONG_WORDS if rng.random() < _LONG_SHARE else _SHORT_WORDS)
    kinds = rng.choices(list(alphabets), list(alphabets.values()), k=rng.randint(1, 2))
    return " ".join(_word(rng.choice(kinds), rng) for _ in range(n_words))


def _word(letters: str, rng: random.Random) -> str:
    if rng.random() < 0.1:  # a key held down
        return rng.choice(letters) * rng.randint(1, 16)
    return "".join(rng.choices(letters, k=rng.randint(3, 9)))
