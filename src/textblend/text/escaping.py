"""Make users' text safe to print."""

import re

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape control characters, which a terminal would obey. The escapes are valid JSON."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
