"""The checkpoints that the benchmarks run on."""
