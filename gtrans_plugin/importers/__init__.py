"""Turns published models into model folders, and translators back again, with one file for each family."""
