"""Folding, vocabulary and tokeniser. All of it is part of the model format."""
