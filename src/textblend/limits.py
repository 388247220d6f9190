"""Limits on the size of input. Anything past one is refused before work is spent on it."""

MAX_TEXT_CHARACTERS = 100_000_000  # in one row of a file
MAX_LABELS = 20_000
MAX_COLUMNS = 16_384  # kept in a table of predictions; as many as Excel opens
MAX_HEADER_BYTES = 16_000_000  # of a model file, where the labels and the training record are
