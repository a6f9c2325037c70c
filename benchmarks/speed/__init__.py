"""Benchmarks of time and memory. A speed is a ratio to a peer in the same run."""
