"""Finds what is wrong with a parallel corpus, from the corpus itself and a language identifier."""
