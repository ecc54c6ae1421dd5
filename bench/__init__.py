"""Troupe's speed and memory, measured beside its peers."""
