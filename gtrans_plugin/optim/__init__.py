"""torch's optimisers, under fairseq's `--optimizer`."""

from .adam import FusedAdamOptimizer, RAdamOptimizer
from .muon import MuonOptimizer

__all__ = ["FusedAdamOptimizer", "MuonOptimizer", "RAdamOptimizer"]
