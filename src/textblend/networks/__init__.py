"""Network architectures. Each maps `token_ids` and `mask` to logits."""
