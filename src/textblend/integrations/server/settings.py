"""The server's token and limits."""

import re
from dataclasses import dataclass, field

from textblend.errors import ConfigError

MAX_TOKEN_CHARACTERS = 4096


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    model_name: str = "model"  # shown on the page
    token: str | None = field(default=None, repr=False)
    max_body: int = 2_000_000  # bytes
    max_batch: int = 1000  # texts in a request
    max_explained: int = 100_000  # characters in a request to /explain, which is far slower
    max_open: int = 256  # requests being read or answered, which bounds the memory in use
    body_seconds: float = 30  # for a body to arrive
    shutdown_seconds: int = 60  # for open requests to finish

    def __post_init__(self) -> None:
        if self.max_body < 100:
            raise ConfigError("--max-body must be at least 100B.")
        pattern = f"[!-~]{{1,{MAX_TOKEN_CHARACTERS}}}"
        if self.token is not None and not re.fullmatch(pattern, self.token):
            raise ConfigError(
                f"The token must be 1 to {MAX_TOKEN_CHARACTERS:,} ASCII characters with no space."
            )
