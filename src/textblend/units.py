"""Parse durations, sizes and latencies as people type them.

A number without a unit is refused, since it could mean any.
"""

import re
import unicodedata
from collections.abc import Mapping

from textblend.errors import ConfigError

_NUMBER = r"(\d{1,15}(?:\.\d+)?|\.\d+)\s*"
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_DURATION_PART = _NUMBER + r"(h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*"
_BYTES = {
    **{"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "k": 10**3, "m": 10**6, "g": 10**9},
    **{"kib": 2**10, "mib": 2**20, "gib": 2**30},
}
_MICROSECONDS = {"ns": 1e-3, "us": 1, "μs": 1, "ms": 1e3, "s": 1e6}


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `10m` or `1h30m`."""
    cleaned = text.strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", cleaned):
        raise ConfigError(f"Cannot read the duration {text!r}. Write it like 90s, 10m or 1h30m.")
    return sum(float(n) * _SECONDS[unit[0]] for n, unit in re.findall(_DURATION_PART, cleaned))


def parse_size(text: str) -> int:
    """Bytes in `500kB`, `1MB` or `2MiB`."""
    return round(_amount(text, _BYTES, "size", "500kB or 1MB"))


def parse_latency(text: str) -> float:
    """Microseconds in `5us`, `5µs` or `0.2ms`."""
    return _amount(text, _MICROSECONDS, "latency", "5us or 0.2ms")


def parse_share(text: str) -> float:
    """0.98 for `0.98` or `98%`."""
    found = re.fullmatch(_NUMBER + "(%?)", text.strip())
    if not found or (share := float(found[1] + ("e-2" if found[2] else ""))) > 1:
        raise ConfigError(f"Cannot read the share {text!r}. Write it like 0.98 or 98%.")
    return share


def show_size(n_bytes: float) -> str:
    """A number of bytes as `12 kB` or `3.4 MB`."""
    return f"{n_bytes / 1e6:,.1f} MB" if n_bytes >= 1e6 else f"{n_bytes / 1e3:,.0f} kB"


def _amount(text: str, units: Mapping[str, float], name: str, examples: str) -> float:
    cleaned = unicodedata.normalize("NFKC", text).strip().lower()  # the micro sign becomes mu
    found = re.fullmatch(_NUMBER + r"(\w+)", cleaned)
    if not found or found[2] not in units:
        raise ConfigError(f"Cannot read the {name} {text!r}. Write it like {examples}.")
    return float(found[1]) * units[found[2]]


def counted(n: int, noun: str) -> str:
    """Such as `1 row` or `1,200 rows`."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
