"""Training several models on the same data, and setting their accuracy against their speed."""
