"""Find near copies: texts that differ only in a detail, such as a number, a name or a greeting.

Near copies are one piece of evidence, not several. So they stay on one side of the validation
split, and they count once towards the rows that a word needs before a model may store it.
"""

import re
import struct
import unicodedata
import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

Groups = NDArray[np.int64]  # for each text, the number of its group, from 0 up

# Thai to Myanmar, Khmer, kana and Han have no spaces, so there each character is a word.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\s{_UNSPACED}]+")
_IDENTIFIER = re.compile(r"\d|.@|://")  # a number, a date, a code, an e-mail address or a URL

# Two texts match if at most 2 in 7 of their pairs of adjacent words differ, which is one word in
# six. In long texts the limit is lower, or a shared footer would make different messages match.
_DIFFERING_SHARE = 2 / 7
_LONG_DIFFERING, _LONG_DIFFERING_SHARE = 8, 0.04
# A larger group than this whose labels disagree is different messages written on one template.
_MAX_VARIANTS, _MAX_VARIANT_SHARE = 50, 0.05
_MAX_STRAY_LABELS = 2  # rows outside a group's commonest label, before its labels disagree
_N_HASHES, _MIN_EQUAL_HASHES = 16, 6  # MinHash (Broder 1997) picks the pairs worth comparing


def duplicate_key(text: str) -> str:
    """A key shared by texts that differ only in case, spacing or Unicode form."""
    return "".join(_normalised(text).split())


def group_exact_copies(texts: Iterable[str]) -> Groups:
    """Give each text a group number, shared by the texts that have the same `duplicate_key`."""
    return _numbered(hash(duplicate_key(text)) for text in texts)


def group_near_copies(texts: Sequence[str], labels: Sequence[Hashable] = ()) -> Groups:
    """Give each text a group number, shared by its near copies. The texts' order plays no part.

    `labels` belong to the first texts, and the rest are unlabelled. They are used to split up a
    large group that shares a template, which looks just like one message that was sent many times.
    """
    if not texts:
        return np.zeros(0, np.int64)
    keys = _word_keys(texts)
    distinct = sorted(set(keys))
    places = dict(zip(distinct, range(len(distinct)), strict=True))
    similar = _components(len(distinct), _matching_pairs(distinct))
    variants = np.fromiter(map(places.__getitem__, keys), np.int64, len(keys))
    groups = similar[variants]
    is_large = np.bincount(similar) > max(_MAX_VARIANTS, _MAX_VARIANT_SHARE * len(distinct))
    for group in np.flatnonzero(is_large):
        is_member = groups == group
        counts = Counter(compress(labels, is_member))
        if counts.total() - max(counts.values(), default=0) > _MAX_STRAY_LABELS:
            groups[is_member] = variants[is_member]

    exact = group_exact_copies(texts)  # these may differ in spacing, and so in their words
    first_rows = np.unique(exact, return_index=True)[1]
    groups = _components(len(distinct), [(groups, groups[first_rows[exact]])])[groups]
    return np.unique(groups, return_inverse=True)[1].astype(np.int64)


def _normalised(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold())


def _numbered(keys: Iterable[Hashable]) -> Groups:
    numbers: dict[Hashable, int] = {}
    return np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.int64)


class _WordHashes(dict[str, bytes]):
    """Caches the 4-byte hashes of the words in a run without spaces. An identifier's is odd."""

    def __missing__(self, chunk: str) -> bytes:
        hashes = []
        for word in _WORD.findall(_normalised(chunk)):
            is_identifier = bool(_IDENTIFIER.search(word))
            if not word.isalnum():
                word = "".join(c for c in word if unicodedata.category(c)[0] not in "PC")
            if word:
                hashes.append(zlib.crc32(word.encode()) & ~1 | is_identifier)
        self[chunk] = found = struct.pack(f"<{len(hashes)}I", *hashes)
        return found


def _word_keys(texts: Sequence[str]) -> list[bytes]:
    """The hashes of each text's words. Identifiers are left out, unless they are most of it."""
    look_up = _WordHashes().__getitem__
    words, starts, rows = _unpacked([b"".join(map(look_up, text.split())) for text in texts])
    is_identifier = (words & 1).astype(bool)
    are_content = 2 * np.bincount(rows[is_identifier], minlength=len(texts)) > np.diff(starts)
    is_kept = ~is_identifier | are_content[rows]
    ends = (4 * np.bincount(rows[is_kept], minlength=len(texts)).cumsum()).tolist()
    packed = words[is_kept].tobytes()
    return [packed[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _unpacked(keys: Sequence[bytes]) -> tuple[NDArray[np.uint32], Groups, NDArray[np.int32]]:
    """All words end to end, where each text starts (and the last ends), and each word's text."""
    lengths = np.fromiter(map(len, keys), np.int64, len(keys)) // 4
    rows = np.arange(len(keys), dtype=np.int32).repeat(lengths)
    return np.frombuffer(b"".join(keys), "<u4"), np.append(0, lengths.cumsum()), rows


def _matching_pairs(keys: Sequence[bytes]) -> Iterator[tuple[Groups, Groups]]:
    """Yield pairs of texts that are near copies, as two arrays of indices.

    Comparing all pairs would be too slow. The texts are sorted by their MinHashes in several ways,
    and each is compared with the next.
    """
    words, word_starts, rows = _unpacked([key + bytes(4) for key in keys])  # 0 ends a text
    bigrams = _mixed(_mixed(np.roll(words, 1)) + words)
    # One sorted entry for each text and each of its distinct bigrams.
    entries = rows.astype(np.int64) << 32 | bigrams
    entries.sort()
    entries = entries[np.append(True, entries[1:] != entries[:-1])]
    starts = np.searchsorted(entries, np.arange(len(keys) + 1) << 32)
    sizes, lengths, bigrams = np.diff(starts), np.diff(word_starts), entries.astype(np.uint32)
    multipliers = _mixed(np.arange(1, _N_HASHES + 1, dtype=np.uint32)) | np.uint32(1)
    hashes = np.stack([np.minimum.reduceat(bigrams * m, starts[:-1]) for m in multipliers], axis=1)

    for column in range(0, _N_HASHES, 2):
        band, following = hashes[:, column : column + 2], hashes[:, column - 1]
        sort_keys = _mixed(_mixed(band[:, 0]) + band[:, 1]).astype(np.int64) << 32 | following
        order = sort_keys.argsort(kind="stable")
        is_close = (hashes[order[1:]] == hashes[order[:-1]]).sum(axis=1) >= _MIN_EQUAL_HASHES
        a, b = order[1:][is_close], order[:-1][is_close]

        pairs = np.arange(len(a)).repeat(sizes[a])
        places = np.arange(len(pairs)) + (starts[a] - sizes[a].cumsum() + sizes[a])[pairs]
        sought = b[pairs] << 32 | bigrams[places]
        is_shared = entries.take(np.searchsorted(entries, sought), mode="clip") == sought
        size = np.maximum(sizes[a], sizes[b])
        differing = size - np.bincount(pairs[is_shared], minlength=len(a))
        most = np.minimum(_DIFFERING_SHARE * size, _LONG_DIFFERING + _LONG_DIFFERING_SHARE * size)
        is_match = np.maximum(differing, np.abs(lengths[a] - lengths[b])) <= most + 1e-9
        yield a[is_match], b[is_match]


def _mixed(values: NDArray[np.uint32]) -> NDArray[np.uint32]:
    values = values * np.uint32(0x9E3779B1)
    return (values ^ values >> np.uint32(15)) * np.uint32(0x85EBCA77)


def _components(n_items: int, links: Iterable[tuple[Groups, Groups]]) -> Groups:
    """Connected components: for each item, the lowest one that a chain of links joins it to."""
    roots = np.arange(n_items)
    for a, b in links:
        while (roots[a] != roots[b]).any():
            np.minimum.at(roots, np.maximum(roots[a], roots[b]), np.minimum(roots[a], roots[b]))
            while (roots[roots] != roots).any():
                roots = roots[roots]
    return roots
