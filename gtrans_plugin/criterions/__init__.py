"""The criteria that `--user-dir` registers."""

import fairseq  # noqa: F401  (first: see registration.py)

from .fused_probability import FusedProbabilityCriterion

__all__ = ["FusedProbabilityCriterion"]
