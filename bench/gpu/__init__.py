"""Troupe on a GPU, beside llama.cpp and `transformers`."""
