"""Meta and PyTorch checkpoints, tokenizer.model and `troupe reshard`."""
