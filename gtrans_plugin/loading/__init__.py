"""Loads checkpoints as models, with their task, languages and codecs."""

import fairseq  # noqa: F401  (first: see registration.py)
