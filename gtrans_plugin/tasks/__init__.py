"""The tasks, and the tokeniser, that `--user-dir` registers."""

import fairseq  # noqa: F401  (first: see registration.py)

from .denoising import BartDenoisingTask
from .raw_text import RawText

__all__ = ["BartDenoisingTask", "RawText"]
