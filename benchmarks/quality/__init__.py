"""Benchmarks of what the models and commands get right."""
