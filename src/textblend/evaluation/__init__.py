"""Measure how good a model is. Only drawing a report needs more than the base install."""
