"""The HTML page about a model on labelled texts.

Gathering the evidence works in the base install. Drawing it needs the train extra, but not torch.
"""
