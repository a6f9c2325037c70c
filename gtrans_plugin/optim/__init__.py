"""torch's optimisers, under fairseq's `--optimizer`."""

import fairseq  # noqa: F401  (first: see registration.py)

from .adam import FusedAdamOptimizer, RAdamOptimizer
from .muon import MuonOptimizer

__all__ = ["FusedAdamOptimizer", "MuonOptimizer", "RAdamOptimizer"]
