"""Text before it reaches a network: folding, tokenisers, vocabularies and near-duplicates.

Folding and the tokenisers are part of the model format. Changing them changes the predictions of
every saved model.
"""
