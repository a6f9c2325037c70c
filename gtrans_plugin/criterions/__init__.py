from .fused_probability import FusedProbabilityCriterion

__all__ = ["FusedProbabilityCriterion"]
