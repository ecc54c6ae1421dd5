"""How Troupe and its peers are started and timed."""
