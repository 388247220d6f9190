"""Language models: pretraining, perplexity, ULMFiT, induced parse trees and import from fastai.

`settings`, `trees` and `treebank` import no torch, so the command line can load them at once.
"""
