"""Choose the text, label and weight columns of a table, and parse their cells."""
