"""The tasks, and the tokeniser, that `--user-dir` registers."""

import fairseq  # noqa: F401  (first: see registration.py)

from .augmented import AugmentedTranslationTask
from .denoising import BartDenoisingTask
from .raw_text import RawText
from .token_classification import TokenClassificationTask

__all__ = ["AugmentedTranslationTask", "BartDenoisingTask", "RawText", "TokenClassificationTask"]
