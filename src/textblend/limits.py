"""How large input may be. Anything past a limit is refused before work is spent on it."""

MAX_TEXT_CHARACTERS = 100_000_000  # in one row of a file
MAX_LABELS = 20_000
MAX_HEADER_BYTES = 16_000_000  # of a model file, where the labels and the training record are
