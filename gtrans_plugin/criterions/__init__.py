"""This package has the criteria that `--user-dir` registers."""

import fairseq  # noqa: F401  (first: see registration.py)

from .fused_probability import FusedProbabilityCriterion
from .token_classification import TokenClassificationCriterion

__all__ = ["FusedProbabilityCriterion", "TokenClassificationCriterion"]
