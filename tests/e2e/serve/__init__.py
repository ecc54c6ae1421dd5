"""Drives `troupe serve` as its clients do."""
