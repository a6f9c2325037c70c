"""Turns published models into model folders, with one file for each family."""
