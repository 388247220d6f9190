"""Match the spellings of a yes-or-no label: `False` and `True`, `false` and `true`, or 0 and 1."""

from collections.abc import Collection

_SPELLINGS = (("0", "0.0", "false"), ("1", "1.0", "true"))


def boolean_spellings(labels: Collection[object]) -> dict[str, str]:
    """If `labels` are a false and a true, the label for each lower-case spelling. Else empty."""
    if len(labels) != 2:
        return {}
    for pair in list(map(str, labels)), list(map(str, labels))[::-1]:
        sides = list(zip(pair, _SPELLINGS, strict=True))
        if all(label.lower() in spellings for label, spellings in sides):
            return {spelling: label for label, spellings in sides for spelling in spellings}
    return {}


def spelt_as(label: object, labels: Collection[object]) -> str:
    """`label` as text. If it is another spelling of one of two boolean `labels`, that one."""
    return boolean_spellings(labels).get(str(label).lower(), str(label))
