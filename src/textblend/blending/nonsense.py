"""Texts that mean nothing. Taught neutral logits for them, a network is unsure of their like."""

import random
import string

_SHARE = 0.01
_FEW_ROWS, _SHARE_OF_FEW = 500, 0.1  # small data needs a larger share to see enough of it


def nonsense(n_real_texts: int, rng: random.Random) -> list[str]:
    """Each text is up to five strings of random letters or digits, or nothing at all."""
    n_texts = max(_SHARE * n_real_texts, _SHARE_OF_FEW * min(n_real_texts, _FEW_ROWS))
    return [_text(rng) for _ in range(int(n_texts) + 1)]


def _text(rng: random.Random) -> str:
    alphabets = rng.choices([string.ascii_lowercase, string.digits], [3, 1], k=rng.randint(0, 5))
    return " ".join("".join(rng.choices(letters, k=rng.randint(3, 8))) for letters in alphabets)
