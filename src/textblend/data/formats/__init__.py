"""File formats, one a file. Each parses bytes into a table of cells."""
