"""Beam search, in plain torch. Nothing here imports fairseq."""
